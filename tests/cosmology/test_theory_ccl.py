"""wCDM, HMcode and the angular spectra, against the Core Cosmology Library."""

import numpy as np
import pytest
from cosmology.des_vectors import MAGLIM, Vectors
from numpy.testing import assert_allclose

pytest.importorskip("pyccl")

from cosmology.ccl_vectors import ELL, compare


@pytest.mark.parametrize(
    ("nonlinear", "changes"),
    [("halofit", {"w": -0.7, "m_nu": 0.0}), ("hmcode", {"log_t_agn": 8.0, "m_nu": 0.0})],
    ids=["wcdm", "feedback"],
)
def test_agrees_with_ccl(data_dir, nonlinear, changes):
    ours, theirs, shear, whole = compare(Vectors.read(data_dir, MAGLIM), changes, nonlinear)
    assert shear < 0.1
    assert whole < 1

    # Errors matter to a covariance in proportion to the two auto-spectra.
    # On the smallest scales the codes continue P(k) in different ways, but noise dominates.
    for low, high, tolerance in ((20, 3000, 0.02), (3000, 10_000, 0.2)):
        chosen = (low < ELL) & (high > ELL)
        autos = np.diagonal(theirs[..., chosen]).T
        error = (ours - theirs)[..., chosen] / np.sqrt(autos * autos[:, None])
        assert_allclose(error, 0, atol=tolerance)
