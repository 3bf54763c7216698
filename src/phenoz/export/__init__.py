"""Other codes' formats: n(z) and its priors for CosmoSIS, sacc, qp, TXPipe and as text.

`phenoz.export.twopoint` reads and writes two-point data vectors.
"""

from phenoz.export.cosmosis import read_nz, write_nz, write_text
from phenoz.export.cosmosis_folder import write_cosmosis_folder
from phenoz.export.lsst import write_qp, write_sacc, write_txpipe

__all__ = [
    "read_nz",
    "write_cosmosis_folder",
    "write_nz",
    "write_qp",
    "write_sacc",
    "write_text",
    "write_txpipe",
]
