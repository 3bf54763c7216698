"""A chain of the DES Y6 3x2pt model on its own noiseless vector."""

import tempfile
import time

from harness import DATA, table

import phenoz

DATA_FILE = DATA / "cosmology/des_y3_maglim_3x2pt_gausscov.fits"
TRUTH = {"s8": 0.77, "omega_m": 0.31}


def main():
    settings = {"data": DATA_FILE, "model": "des-y6-3x2pt", "task": "chain", "synthetic": True}
    start = time.process_time()
    with tempfile.TemporaryDirectory() as folder:
        summary = phenoz.cosmo(settings | {"parameters": TRUTH, "output": folder, "report": False})
    found = {name: summary["parameters"][name] for name in TRUTH}
    rows = [[name, TRUTH[name], "{mean:.3f} ± {std:.3f}".format(**found[name])] for name in TRUTH]
    passed = all(abs(found[name]["mean"] - TRUTH[name]) < 2 * found[name]["std"] for name in TRUTH)
    counts = len(summary["priors"]), len(summary["integrated"])
    cost = (
        f"Of {counts[0]} parameters, {counts[1]} were integrated out, and correcting for that kept "
        f"{summary['integration_efficiency']:.0%} of the effective samples. The emulator's D was "
        f"{summary['emulator']['error']:.3f}. It took {summary['calls']:,} calls and "
        f"{(time.process_time() - start) / 60:.0f} minutes of CPU."
    )
    passed &= all(check["passed"] for check in summary["checks"])
    return passed, [table(["", "Input", "Posterior"], rows), cost]
