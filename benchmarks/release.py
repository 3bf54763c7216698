"""The first release's code, taken from this repository's history, to time beside today's."""

import os
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

ROOT, RELEASE = Path(__file__).resolve().parents[1], "14c4a57"


@contextmanager
def both_versions():
    """Yield the environments in which Python imports the release, and today's code."""
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", RELEASE, "src"])
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        shared = {key: value for key, value in os.environ.items() if key != "OMP_NUM_THREADS"}
        yield [
            shared | {"PYTHONPATH": f"{root}/src", "NUMBA_CACHE_DIR": f"{folder}/kernels-{number}"}
            for number, root in enumerate((folder, ROOT))
        ]
