"""Chains on the real files of KiDS-1000 and HSC Y3, beside the published S8."""

import os
import tempfile
import time
from unittest.mock import patch

from harness import DATA, table

import phenoz

#: Each model's data, and the published S8 with its error.
PUBLISHED = {
    "kids-1000": (DATA / "surveys/kids1000/xipm.fits", 0.764, 0.018),
    "hsc-y3": (DATA / "surveys/hsc_y3/hsc_y3_real.fits", 0.805, 0.018),
}
MAX_OFFSET, MAX_ERROR_CHANGE, MAX_MINUTES = 0.012, 0.25, 10


def chain(model, data):
    """Return a default chain's summary, and its minutes of CPU, from an empty cache."""
    with tempfile.TemporaryDirectory() as folder, patch.dict(os.environ, PHENOZ_CACHE=folder):
        start = time.process_time()
        config = {"task": "chain", "model": model, "data": data, "output": f"{folder}/out"}
        return phenoz.cosmo(config), (time.process_time() - start) / 60


def main():
    passed, rows = True, []
    for model, (data, mean, error) in PUBLISHED.items():
        summary, minutes = chain(model, data)
        s8, omega_m = (summary["parameters"][name] for name in ("s8", "omega_m"))
        passed &= abs(s8["mean"] - mean) < MAX_OFFSET and minutes < MAX_MINUTES
        passed &= abs(s8["std"] / error - 1) < MAX_ERROR_CHANGE
        passed &= all(check["passed"] for check in summary["checks"])
        rows.append(
            [f"`{model}`", f"{mean} ± {error}", "{mean:.4f} ± {std:.4f}".format(**s8)]
            + ["{mean:.3f} ± {std:.3f}".format(**omega_m)]
            + [f"{summary['chi2']:.1f} for {summary['points']['kept']}"]
            + [f"{summary['emulator']['error']:.3f}", f"{minutes:.1f}"]
        )
    header = ["Model", "Published S8", "S8", "Ωm", "Best χ²", "Emulator's D", "Minutes of CPU"]
    return passed, [table(header, rows)]
