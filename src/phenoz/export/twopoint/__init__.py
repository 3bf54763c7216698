"""Two-point data in the field's formats: CosmoSIS's twopoint FITS, and sacc."""

from phenoz.export.twopoint.any_format import (
    read_covariance,
    read_nz_file,
    read_twopoint,
    write_twopoint,
)

__all__ = ["read_covariance", "read_nz_file", "read_twopoint", "write_twopoint"]
