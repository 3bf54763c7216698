#!/usr/bin/env bash
# Install the last commit as a user would, from a wheel and from a git URL, with only the base
# dependencies, and run `phenoz demo` outside the checkout. Needs uv and git.
#
#     tools/check_install.sh python3.11 python3.13
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 PYTHON..." >&2; exit 2; }
command -v uv > /dev/null || { echo "$0 needs uv: pip install uv" >&2; exit 2; }

checkout=$(cd "$(dirname "$0")/.." && pwd)
commit=$(git -C "$checkout" rev-parse HEAD)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR

# uv builds the wheel from a source archive, so this tests both.
mkdir source
git -C "$checkout" archive "$commit" | tar -x -C source
uv build --quiet --python "$1" --out-dir dist source
rm -r source

try_phenoz() {
    local TIMEFORMAT="  demo: %R s, %U s of CPU"
    rm -rf demo
    time env/bin/phenoz demo --output demo > demo.log 2>&1 || { cat demo.log; exit 1; }
    env/bin/python - << 'PYTHON'
import subprocess
import timeit

import phenoz

results = phenoz.Results.open("demo/out")
assert "site-packages" in phenoz.__file__, phenoz.__file__
assert (results.folder / "report.html").is_file() and results.modes is not None
assert all(check["passed"] for check in results.summary["checks"]), results.summary["checks"]
print("  mean z:", results.nz.mean.round(5), "+-", results.ensemble.summary_err[0].round(5))


def show_help():
    subprocess.run(["env/bin/phenoz", "--help"], check=True, capture_output=True)


print(f"  --help: {min(timeit.repeat(show_help, number=1, repeat=5)):.2f} s, the best of five")
PYTHON
}

for python in "$@"; do
    rm -rf env
    uv venv --quiet --python "$python" env
    echo "$(env/bin/python --version), ${commit:0:7}, from the wheel"
    uv pip install --quiet --python env dist/*.whl
    try_phenoz

    echo "$(env/bin/python --version), ${commit:0:7}, from the git URL"
    uv pip uninstall --quiet --python env phenoz
    rm -rf env/lib/*/site-packages/phenoz  # Its compiled kernels.
    uv pip install --quiet --python env "phenoz @ git+file://${checkout// /%20}@$commit"
    try_phenoz
done
