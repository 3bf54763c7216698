import os
import shutil
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numba
import pytest

from phenoz.simd.devices import uses_gpu

# The tests share the science checks' helpers. This is not in pytest's `pythonpath`, because the
# test that compiles the GPU kernels imports this file without pytest.
sys.path.append(str(Path(__file__).parents[1] / "validation"))

if find_spec("hypothesis"):  # The kernels' tests run without it, on a bare GPU node.
    from hypothesis import settings

    settings.register_profile(
        "seeded", derandomize=True, deadline=None, database=None, max_examples=50
    )
    settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of outside test data."""
    folder = os.environ.get("PHENOZ_TEST_DATA")
    if not folder:
        pytest.skip("needs outside data in PHENOZ_TEST_DATA: see tests/README.md")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session", params=["small", "large"])
def references(request):
    """A folder of the DES codes' answers: the repository's own, and then the outside data's."""
    if request.param == "small":
        return Path(__file__).parent / "references"
    return request.getfixturevalue("data_dir") / "golden"


def cuda_runtime(monkeypatch):
    if not uses_gpu("auto"):
        monkeypatch.setenv("NUMBA_ENABLE_CUDASIM", "1")
        monkeypatch.setattr(numba.config, "ENABLE_CUDASIM", 1)
    return import_module("phenoz.simd.cuda")


@pytest.fixture(scope="session", autouse=True)
def cuda_target():
    """Numba chooses the simulator as its CUDA target is first imported, so do that first."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        cuda_runtime(monkeypatch)


@pytest.fixture
def gpu(monkeypatch):
    """The CUDA runtime: on a GPU if there is one, and otherwise in Numba's simulator."""
    return cuda_runtime(monkeypatch)


BROWSER_FLAGS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync"),
]


def unavailable(reason):
    if os.environ.get("PHENOZ_TEST_DATA") and os.environ.get("PHENOZ_REQUIRE_BROWSER"):
        pytest.fail(f"PHENOZ_REQUIRE_BROWSER is set, but this test {reason}")
    pytest.skip(reason)


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        unavailable("needs chromium on PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        unavailable("needs playwright, from the extra `dev`")
    is_root = hasattr(os, "geteuid") and os.geteuid() == 0
    with sync_playwright() as driver:
        yield driver.chromium.launch(
            executable_path=program, args=BROWSER_FLAGS, chromium_sandbox=not is_root
        )
