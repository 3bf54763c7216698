import numpy as np
import pytest
from astropy.io import fits

from phenoz import RedshiftDistribution
from phenoz.export.cosmosis import write_nz


@pytest.mark.parametrize(("first_edge", "z"), [(0, 0.505), (-0.005, 0.5)])
def test_table_has_the_cosmosis_layout_and_the_right_mean(tmp_path, first_edge, z):
    edges = first_edge + 0.01 * np.arange(101)
    nz = RedshiftDistribution(edges, np.histogram([z], edges)[0])
    write_nz(tmp_path / "nz.fits", nz, name="nz_lens", per_bin={"NGAL": [1.5]})
    table, header = fits.getdata(tmp_path / "nz.fits", header=True)
    assert (header["EXTNAME"], header["NZDATA"], header["NGAL_1"]) == ("nz_lens", True, 1.5)
    assert np.average(table["Z_MID"], weights=table["BIN1"]) == pytest.approx(z)
    assert table["BIN1"] @ (table["Z_HIGH"] - table["Z_LOW"]) == pytest.approx(1)
