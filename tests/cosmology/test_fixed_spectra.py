import numpy as np
import pytest
from numpy.testing import assert_allclose

from phenoz.cosmology.theory import CambSpectra
from phenoz.cosmology.theory.spectra import ELL, FixedSpectra

COSMOLOGY = {"omega_m": 0.315, "omega_b": 0.045, "h": 0.67, "a_s": 2.1e-9, "n_s": 0.96, "m_nu": 0}


def test_the_bundled_tables_are_camb_s():
    pytest.importorskip("camb")
    ours, theirs = (
        spectra.tables(COSMOLOGY) for spectra in (FixedSpectra(2.1), CambSpectra(z_max=2.1))
    )
    for name in ("distance", "expansion", "growth"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=2e-3)
    computed = (ELL + 0.5) / ours.distance[..., None] < 5  # CAMB's are continued beyond.
    assert np.abs(ours.power / theirs.power - 1)[computed].max() < 0.02
