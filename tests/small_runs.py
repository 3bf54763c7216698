"""A small run with every stage, and ways to tell whether two of them left the same files."""

import numpy as np
from surveys import Survey

from phenoz.clustering import CrossCorrelation
from phenoz.clustering.correlation_model import kernels
from phenoz.results.cross_correlations import write_measurement

EDGES, LOW = np.linspace(0, 4, 81), np.arange(0.1, 1.9, 0.2)
SMALL = {
    "report": False,
    "som": {"deep": {"shape": [5, 5]}, "wide": {"shape": [4, 5]}},
    "tomography": {"count": 2},
    "calibration": {"z_step": 0.1},
    "uncertainty": {"realizations": 0},
    "compute": {"workers": 1, "chunk_rows": 400, "device": "cpu"},
}


def small_survey():
    return Survey(n_wide=1000, n_deep=400, repeats=2)


def later_stages(folder, z_by_bin, noise=0.02):
    """Write cross-correlations of bins with these redshifts, and a Jacobian of their means."""
    ones, bins = np.ones(len(LOW)), len(z_by_bin)
    w, covariance = np.zeros((bins, len(LOW))), noise**2 * np.eye(bins * len(LOW))
    data = CrossCorrelation("toy", LOW, LOW + 0.2, w, covariance, ones, 0 * ones)
    mass = np.array([np.histogram(z, EDGES)[0] / len(z) for z in z_by_bin])
    w[:] = mass @ kernels(EDGES, data).clustering
    write_measurement(folder / "wz.npz", data)
    jacobian = np.eye(bins)[..., None] * (EDGES[1:] + EDGES[:-1]) / 2
    np.savez(folder / "means.npz", z_edges=EDGES, jacobian=jacobian, covariance=1e-5 * np.eye(bins))
    references = {"measurements": str(folder / "wz.npz")}
    return {
        "uncertainty": {"realizations": 400, "points": 4, "retrained_maps": 1},
        "clustering": {"references": references, "method": "importance", "effective_samples": 100},
        "modes": {"jacobian": {"path": str(folder / "means.npz")}},
    }


def results_in(folder):
    """Return the content of each file of results."""
    paths = [path.relative_to(folder) for path in folder.rglob("*") if path.is_file()]
    shown = [path for path in paths if path.parts[0] not in ("store", ".phenoz")]
    return {str(path): (folder / path).read_bytes() for path in shown}
