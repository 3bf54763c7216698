"""What a second process does for a run while the first loads its libraries and reads the files.

Each function imports its own needs, so that the second process can be set to work at once.
"""

from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from importlib import import_module
from typing import Any

from phenoz.code_digest import expect_parsed, parse_used
from phenoz.runtime.second_process import SecondProcess

_parse_run = partial(parse_used, "phenoz.commands.run")


def give_head_start(second: SecondProcess, *, report: bool) -> None:
    """Have `second` compile the maps' kernels, digest the code, and load what draws a `report`."""
    compiled = second.submit(_compile_maps)
    expect_parsed(parsed := second.submit(_parse_run))
    if report:
        second.submit(_load_report)

    from phenoz.simd.compiling import BEFORE_COMPILING

    wait = partial(_wait_usefully, compiled, parsed, report=report)
    BEFORE_COMPILING["phenoz.som.kernels.cpu.somf"] = wait


def _compile_maps() -> None:
    """Leave the default metric's kernels in Numba's cache. They serve any map and any bands."""
    import numpy as np

    from phenoz.simd.compiling import awaits_caching
    from phenoz.som import SOM
    from phenoz.som.kernels.cpu import somf

    if not (awaits_caching(somf.train) or awaits_caching(somf.assign)):
        return
    flux = np.random.default_rng(0).uniform(10, 20, (20, 3))
    SOM.train(flux, np.ones_like(flux), shape=(2, 2)).assign(flux, np.ones_like(flux), device="cpu")


def _wait_usefully(compiled: Future[None], parsed: Future[Any], *, report: bool) -> None:
    """Until the maps' kernels are `compiled`, make the digests and small kernels, and load more."""
    import numpy as np

    from phenoz.runtime.exact_sums import sum_exactly
    from phenoz.simd.random import normals
    from phenoz.uncertainty.kernels.mixtures import mixture_quantiles

    parsed.cancel()
    ones, first = np.ones((2, 2), np.float32), np.zeros(1, np.int64)
    calls: list[Callable[[], object]] = [
        _parse_run,
        partial(sum_exactly, first, np.ones(1), 1),
        partial(normals, 0, first, 1),
        partial(mixture_quantiles, ones, ones, np.arange(2.0), [0.5]),
        partial(import_module, "sacc"),
        *[_load_report] * report,
    ]
    for call in calls:
        if not compiled.done():
            call()
    compiled.exception()  # This waits, and raises nothing.


def _load_report() -> None:
    """Load all that the figures need. Matplotlib leaves its fonts and formats until the first."""
    from matplotlib.figure import Figure

    import phenoz.report.run_page  # noqa: F401
    from phenoz.plotting import figure_style
    from phenoz.report.page import render_picture

    with figure_style():
        (figure := Figure(figsize=(1, 1))).text(0, 0, "n(z)")
        render_picture(figure, "nz", "")
