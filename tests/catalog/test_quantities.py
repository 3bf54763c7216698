import numpy as np
import pytest
from astropy.table import Table as AstropyTable
from numpy.testing import assert_allclose

from phenoz.catalog import Table, TableSettings
from phenoz.catalog.points import ColumnReader, Rows, position_columns
from phenoz.catalog.units import ANGLE, MAGNITUDE, REDSHIFT
from phenoz.errors import InputError


@pytest.mark.parametrize(
    ("quantity", "unit", "size"),
    [
        *((ANGLE, unit, 1) for unit in (None, "", "---", "N/A", "deg", "Degrees (J2000)", "J2000")),
        *((ANGLE, unit, 180 / np.pi) for unit in ("rad", "Radians", "RAD")),
        *((ANGLE, unit, 15) for unit in ("h", "hourangle", "hours")),
        *((ANGLE, unit, 1) for unit in ("d", "DEG", "[deg]", "decimal degrees", "deg_J2000")),
        *((ANGLE, unit, 1 / 60) for unit in ("arc min", "arc-minutes", "ARCMIN")),
        *((ANGLE, unit, 1 / 3600) for unit in ("arcsec", "arc sec", "Arc_Seconds")),
        *((ANGLE, unit, None) for unit in ("s", "min", "yr", "hhmmss", "deg2", "pixels")),
        *((MAGNITUDE, unit, 1) for unit in ("AB", "ABmag", "mag(AB)", "Mag", "mag_AB", "float")),
        *((MAGNITUDE, unit, 1) for unit in ("AB magnitudes", "asinh mag", "E(B-V)", "g-band mag")),
        *((MAGNITUDE, unit, 1e-3) for unit in ("mmag", "MMAG", "milli-mags", "0.001 mag (AB)")),
        *((MAGNITUDE, unit, None) for unit in ("Vega", "mag x 1000", "nanomaggies", "deg")),
        *((REDSHIFT, unit, 1 / 299792.458) for unit in ("km/sec", "km per second", "Km/s")),
        (ANGLE, "mas", 1 / 3.6e6),
        *((REDSHIFT, unit, 1) for unit in (None, "z", "redshift", "none")),
        *((REDSHIFT, unit, 1 / 299792.458) for unit in ("km/s", "km s-1", "km.s-1", "KM/S")),
    ],
)
def test_sizes_of_units(quantity, unit, size):
    assert quantity.size(unit) == pytest.approx(size)


def positions(path, position=("ra", "dec")):
    table = Table.open(TableSettings(path=path), key="points")
    reader = ColumnReader.open(table, position_columns(position, "points"))
    rows = reader.usable(Rows({"row": np.arange(table.n_rows)}))
    return rows["ra"], rows["dec"]


def write(path, ra, dec, *units):
    AstropyTable([[ra], [dec]], names=["ra", "dec"], units=units).write(path)
    return path


@pytest.mark.parametrize("name", ["a.fits", "a.ecsv"])
def test_declared_angles_are_converted_and_expressions_are_not(tmp_path, name):
    path = write(tmp_path / name, np.pi, 1800.0, "rad", "arcsec")
    assert_allclose(positions(path), [[180], [0.5]])
    assert_allclose(positions(path, ("ra * 2", "dec / 60")), [[2 * np.pi], [30]])


def test_other_units_are_refused(tmp_path):
    with pytest.raises(InputError, match=r'position\[0\].*"pix", which is not an angle'):
        positions(write(tmp_path / "a.ecsv", 1.0, 1.0, "pix", "deg"))
    write(tmp_path / "b.ecsv", 1.0, 1.0, "rad", "deg")
    write(tmp_path / "c.ecsv", 1.0, 1.0, "deg", "deg")
    with pytest.raises(InputError, match='"deg" and "rad"'):
        positions(tmp_path / "[bc].ecsv")
