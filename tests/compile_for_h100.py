"""Compile every CUDA kernel for an H100, with no GPU or driver, and say what `ptxas` makes of it.

Exits with status 77 if there is no CUDA compiler.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from gpu_problems import random_problem
from numba import typeof

from phenoz.clustering import gpu_kernels as draws
from phenoz.simd.cuda import count_up, cuda
from phenoz.som import SOMF, Chi2
from phenoz.som.kernels.cuda import kernel
from phenoz.som.kernels.cuda.assignment import DeviceMap

H100 = (9, 0)
NO_COMPILER = 77


def kernels():
    """Yield each kernel's name, the kernel, and arguments like those that it is launched with."""
    table, cells, integers = np.ones((2, 4)), np.ones(2, np.int32), np.ones(2, np.int64)
    for metric in SOMF(), Chi2(softening=(1, 1, 1, 1)):
        layout = DeviceMap.from_weights(np.ones((1024, 4)), metric)
        search = kernel.assignment_kernel(layout.nearest, *layout.table.shape)
        yield type(metric).__name__, search, (*layout[1:], table, table, (0, 1, 2, 3), cells)
    problem = random_problem(np.random.default_rng(0), [32] * 6, list(range(7)), 35, 7)
    yield "draws", draws.weighing_kernel(*problem.terms.shape[1:]), (problem, 0, 1, table, table)
    yield "sums", draws.sum_runs, (table, table, integers, 1, table, np.ones((1, 2, 3, 4)))
    yield "picks", draws.pick_draws, (table, 1, table, integers[None])
    yield "sample", kernel.take_rows, (table, table, cells, 1, table)
    yield "trial", count_up, (integers,)


def assembled(ptx):
    """Return the registers, local memory and spills of a kernel, if `ptxas` is installed."""
    if shutil.which("ptxas") is None:
        return "PTX only"
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "kernel.ptx").write_text(ptx)
        command = ["ptxas", "--verbose", "--gpu-name", "sm_90", "kernel.ptx"]
        said = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True)
    return ", ".join(
        re.findall(r"\d+ (?:registers|bytes (?:stack|spill stores|smem))", said.stderr)
    )


def main():
    try:
        cuda.compile_ptx(lambda: None, (), cc=H100)
    except Exception as error:  # Each library that can be missing has its own kind.
        print(f"No CUDA compiler: {error}")
        sys.exit(NO_COMPILER)
    # Numba asks the driver which GPU to compile a kernel's parts for.
    stand_in = SimpleNamespace(compute_capability=H100)
    import_module("numba.cuda.dispatcher").get_current_device = lambda: stand_in
    for name, function, arguments in kernels():
        ptx, _ = cuda.compile_ptx(function, tuple(map(typeof, arguments)), cc=H100)
        assert ".target sm_90" in ptx and ".entry" in ptx
        print(f"{name}: {assembled(ptx)}", flush=True)


if __name__ == "__main__":
    main()
