"""`phenoz cosmo` on a sacc file of angular spectra that the Core Cosmology Library made."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import phenoz

pytest.importorskip("pyccl")
pytest.importorskip("sacc")

import pyccl as ccl
import sacc
from cosmology.ccl_vectors import ccl_cosmology

POINT = {"omega_m": 0.3, "omega_b": 0.05, "h": 0.7, "n_s": 0.96, "a_s": 2e-9, "m_nu": 0.0}
POINT |= {"w": -0.9, "wa": -0.4, "ia_a1": 0.0}


@pytest.mark.slow
def test_predicts_in_the_order_of_the_file(tmp_path):
    content, cosmology, z = sacc.Sacc(), ccl_cosmology(POINT, "takahashi"), np.linspace(0, 2, 201)
    tracers = {}
    for name, mean in (("src0", 0.6), ("src1", 1.0)):
        density = np.exp(-(((z - mean) / 0.2) ** 2))
        content.add_tracer("NZ", name, z, density)
        tracers[name] = ccl.WeakLensingTracer(cosmology, dndz=(z, density))
    for ell in (1000, 30, 300):
        for pair in (("src1", "src1"), ("src1", "src0"), ("src0", "src0")):
            value = ccl.angular_cl(cosmology, *map(tracers.get, pair), ell)
            content.add_data_point("galaxy_shear_cl_ee", pair, value, ell=ell)
    content.save_fits(str(tmp_path / "cl.sacc"))

    settings = {"task": "predict", "parameters": POINT, "cuts": {"cl_shear": [100, 500]}}
    summary = phenoz.cosmo(settings | {"data": tmp_path / "cl.sacc", "output": tmp_path / "out"})
    assert summary["points"] == {"all": 9, "kept": 3}
    assert_allclose(np.loadtxt(tmp_path / "out/prediction.txt"), content.mean, rtol=0.005)
    assert (tmp_path / "out/figures/cl_shear.pdf").exists()
