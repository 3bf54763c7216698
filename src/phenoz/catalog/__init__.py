"""Reading galaxies from survey files or tables in memory, with every dropped row counted.

A `Table` reads any columns a `Chunk` at a time. A `Catalog` adds photometry, and hands out
`Galaxies`. `find_ids` and `SkyIndex` match one catalogue to another.
"""

from phenoz.catalog.catalog import Catalog, FurtherColumn
from phenoz.catalog.columns import MISSING_INTEGER, as_numbers
from phenoz.catalog.expression import Expression
from phenoz.catalog.formats import MemoryTable
from phenoz.catalog.galaxies import Galaxies, RowCounts
from phenoz.catalog.matching import NO_MATCH, SkyIndex, find_ids
from phenoz.catalog.settings import CatalogSettings, ResponseSettings, TableSettings
from phenoz.catalog.table import Chunk, Table
from phenoz.photometry import ZERO_POINT

__all__ = [
    "MISSING_INTEGER",
    "NO_MATCH",
    "ZERO_POINT",
    "Catalog",
    "CatalogSettings",
    "Chunk",
    "Expression",
    "FurtherColumn",
    "Galaxies",
    "MemoryTable",
    "ResponseSettings",
    "RowCounts",
    "SkyIndex",
    "Table",
    "TableSettings",
    "as_numbers",
    "find_ids",
]
