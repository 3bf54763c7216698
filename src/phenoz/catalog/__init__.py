"""Reading galaxies from survey files or tables in memory, with every dropped row counted.

A `Table` reads any columns a `Chunk` at a time. A `Catalog` adds photometry, and hands out
`Galaxies`. `find_ids` and `SkyIndex` match one catalogue to another.
"""

from typing import TYPE_CHECKING

from phenoz.lazy import lazy_exports

if TYPE_CHECKING:
    from phenoz.catalog.catalog import Catalog, FurtherColumn
    from phenoz.catalog.columns import MISSING_INTEGER, as_numbers
    from phenoz.catalog.expression import Expression
    from phenoz.catalog.formats import MemoryTable
    from phenoz.catalog.galaxies import Galaxies, RowCounts
    from phenoz.catalog.matching import NO_MATCH, SkyIndex, find_ids
    from phenoz.catalog.settings import CatalogSettings, ResponseSettings, TableSettings
    from phenoz.catalog.table import Chunk, Table
    from phenoz.photometry import ZERO_POINT

__getattr__, __dir__, __all__ = lazy_exports(__file__)
