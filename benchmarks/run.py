"""Time phenoz and its peers on one core, and rewrite the table in benchmarks/README.md.

The peers run as black boxes in an environment of their own, which the first run makes in
benchmarks/.peer. The run stops if an answer differs from the NumPy twin's.
"""

import argparse
import os
import platform
import re
import sys
from itertools import chain
from pathlib import Path

import draw_speed
import likelihood_speed
import numba
import numpy as np
import small_runs
import som_speed
from llvmlite.binding import get_host_cpu_features, get_host_cpu_name
from threadpoolctl import threadpool_limits

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT / "validation"))
from stamp import code_stamp  # noqa: E402

PAGE = ROOT / "benchmarks/README.md"
HEADER = (
    "| Work | phenoz, µs | Compared with | Its µs | Ratio | MiniSom, µs | Bare pass, µs "
    "| phenoz in passes | Equal to the twin |\n|---|---:|---|---:|---:|---:|---:|---:|---:|"
)


def rounded(value):
    """Return three significant figures, or two below one."""
    if value is None:
        return ""
    return f"{float(f'{value:.3g}'):,.0f}" if value >= 100 else f"{value:#.{2 + (value >= 1)}g}"


def line(row):
    ours, theirs, minisom, bare = (
        each and 1e6 * each for each in (row.ours, row.theirs, row.minisom, row.bare_pass)
    )
    numbers = theirs, theirs and theirs / ours, minisom, bare, bare and ours / bare
    checked = f"all {row.checked:,}" if row.checked else ""
    cells = row.work, rounded(ours), row.baseline, *map(rounded, numbers), checked
    return f"| {' | '.join(cells)} |"


def hardware():
    features = get_host_cpu_features()
    vectors = [name for name in ("avx512f", "avx2", "neon") if features.get(name)]
    return (
        f"Processor: {', '.join([platform.machine(), get_host_cpu_name(), *vectors[:1]])}. "
        f"Python {platform.python_version()}, NumPy {np.__version__}, Numba {numba.__version__}."
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("PHENOZ_TEST_DATA"))
    parser.add_argument("--peer-python", help="a Python that has pz-rail-sompz and MiniSom")
    given = parser.parse_args()
    if given.data is None or not (given.data / "golden").is_dir():
        parser.error("set PHENOZ_TEST_DATA, or give --data, as in tests/README.md")
    python = given.peer_python or som_speed.peer_environment()
    rows = som_speed.rows(given.data, python), draw_speed.rows(), likelihood_speed.rows(given.data)

    lines = [f"{code_stamp()} {hardware()}\n\n{HEADER}"]
    print(lines[0])
    with threadpool_limits(1):
        for row in chain(*rows):
            lines.append(line(row))
            print(lines[-1], flush=True)
    for each in ("", *small_runs.lines()):
        lines.append(each)
        print(each, flush=True)
    table = "\n".join(["<!-- benchmark -->", *lines, "<!-- end -->"])
    old = PAGE.read_text(encoding="utf-8")
    new, count = re.subn("<!-- benchmark -->.*?<!-- end -->", table, old, flags=re.DOTALL)
    if count != 1:
        sys.exit(f"{PAGE} needs one pair of markers, <!-- benchmark --> and <!-- end -->.")
    PAGE.write_text(new, encoding="utf-8")


if __name__ == "__main__":
    main()
