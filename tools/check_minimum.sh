#!/usr/bin/env bash
# Install the oldest release of each dependency that pyproject.toml allows, and run `phenoz demo`
# and the quick tests there. Needs uv. Arguments after the first go to pytest.
#
#     tools/check_minimum.sh python3.11 tests/catalog
set -euo pipefail
[ $# -gt 0 ] || { echo "usage: $0 PYTHON [TESTS...]" >&2; exit 2; }
command -v uv > /dev/null || { echo "$0 needs uv: pip install uv" >&2; exit 2; }

cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export VIRTUAL_ENV="$scratch/env" NUMBA_CACHE_DIR="$scratch/kernels" OMP_NUM_THREADS=1

uv venv --quiet --python "$1" "$VIRTUAL_ENV"
uv pip install --quiet --resolution lowest-direct --requirements pyproject.toml \
    --extra cosmo --extra dask --extra mpi --extra rail
uv pip freeze --quiet > "$scratch/oldest.txt"
uv pip install --quiet --constraints "$scratch/oldest.txt" --editable '.[dev]'

export PATH="$VIRTUAL_ENV/bin:$PATH"
phenoz demo --output "$scratch/demo"
pytest -m "not slow" "${@:2}"
