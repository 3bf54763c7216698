"""Survey files in, chunks of fluxes out, with every dropped row counted."""

from phenoz.catalog.catalog import Catalog
from phenoz.catalog.columns import MISSING_INTEGER, as_numbers
from phenoz.catalog.expression import Expression
from phenoz.catalog.formats import MemoryTable
from phenoz.catalog.galaxies import Galaxies, RowCounts
from phenoz.catalog.settings import CatalogSettings, ResponseSettings, TableSettings
from phenoz.catalog.table import Chunk, Table
from phenoz.photometry import ZERO_POINT

__all__ = [
    "MISSING_INTEGER",
    "ZERO_POINT",
    "Catalog",
    "CatalogSettings",
    "Chunk",
    "Expression",
    "Galaxies",
    "MemoryTable",
    "ResponseSettings",
    "RowCounts",
    "Table",
    "TableSettings",
    "as_numbers",
]
