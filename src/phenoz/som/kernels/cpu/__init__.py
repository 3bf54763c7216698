"""The Numba back end: vector kernels that release the GIL, run by a pool of threads.

The vectors compile to whatever the processor has. `somf` gives the steps of the search, and `boxes`
the bounds on tiles of 4 × 4 cells. What limits the speed depends on the work:

- A bright galaxy costs only the fixed work: its bands' constants, one pass over the boxes, and one
  tile in full.
- Many cells fit a faint galaxy nearly equally well, so more tiles and cells survive the bounds.
- On a large map, the pass over the boxes dominates. If neighbouring cells are unlike, the boxes are
  wide and save nothing.
- In training, each search waits for the last step's move. While a step moves over 7% of the map, no
  boxes are kept, and every cell is tried.
- Under many zero points, the time goes to the galaxies that `somf_shifts` cannot decide: near ties,
  and those that are faint in every band. At DES's errors they are 1 to 2% of the deep galaxies.
"""

from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import numpy as np

from phenoz.arrays import FloatArray, IntArray
from phenoz.som.kernels.cpu import chi2, somf, somf_shifts
from phenoz.som.kernels.cpu.boxes import Cells, pack, unpack
from phenoz.som.kernels.cpu.learning import make_update
from phenoz.som.metrics import SOMF, Metric, Shape
from phenoz.som.training import Schedule

MIN_ROWS_PER_TASK = 1024
MAX_ROWS_PER_TASK = 32768
TASKS_PER_THREAD = 4
STEPS_PER_CALL = 4096


def assign(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    threads: int = 1,
) -> IntArray:
    """Return each galaxy's nearest cell. The arguments are those of `Backend.assign`."""
    cells = pack(_features(weights, metric), shape)
    flux, flux_err = _read_only(flux), _read_only(flux_err)
    out = np.empty(len(flux), dtype=np.int32)
    size = len(flux) // (threads * TASKS_PER_THREAD) + 1
    size = min(max(size, MIN_ROWS_PER_TASK), MAX_ROWS_PER_TASK)
    tasks = [slice(start, start + size) for start in range(0, len(flux), size)]

    def run(rows: slice) -> None:
        kernels, search = _kernels(cells, metric)
        kernels.assign(cells, search, flux[rows], flux_err[rows], out[rows])

    if threads == 1 or len(tasks) < 2:
        list(map(run, tasks))
    else:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(run, tasks))
    return out


def assign_shifted(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    shifts: FloatArray,
) -> IntArray:
    """Return each galaxy's nearest cell with its fluxes and errors times each ``exp(shifts)``.

    Parameters
    ----------
    weights, shape, metric, flux, flux_err
        As for `Backend.assign`.
    shifts
        Shape (sets, bands), in the natural logarithm of flux.

    Returns
    -------
    IntArray
        Shape (galaxies, sets), int32. It is negative wherever `assign` must decide.
    """
    out = np.full((len(flux), len(shifts)), somf_shifts.UNDECIDED, dtype=np.int32)
    fits = out.size > 0 and len(weights) <= somf_shifts.MAX_CELLS
    if fits and isinstance(metric, SOMF) and metric.scale_steps is None:
        cells = pack(np.log(weights), shape)
        cells.lowest[:] -= np.abs(shifts).max(axis=0)
        search, shifted = somf.make_search(cells, metric), somf_shifts.make_shift_search(-shifts)
        somf_shifts.assign(cells, search, shifted, _read_only(flux), _read_only(flux_err), out)
    return out


def train(
    weights: FloatArray,
    shape: Shape,
    metric: Metric,
    flux: FloatArray,
    flux_err: FloatArray,
    schedule: Schedule,
) -> FloatArray:
    """Return the weights after the steps of `schedule`, each of which depends on the last."""
    cells = pack(_features(weights, metric), shape)
    kernels, search = _kernels(cells, metric)
    update = make_update(cells, periodic=metric.periodic)
    for start in range(0, len(schedule.order), STEPS_PER_CALL):
        # Gathered here, the rows come from memory together. Each step would wait for its own.
        order, rate, falloff = Schedule._make(a[start : start + STEPS_PER_CALL] for a in schedule)
        galaxies = flux.take(order, axis=0), flux_err.take(order, axis=0)
        kernels.train(cells, search, *galaxies, rate, falloff, update)
    return np.exp(unpack(cells)) if isinstance(metric, SOMF) else metric.flux(unpack(cells))


def _features(weights: FloatArray, metric: Metric) -> FloatArray:
    return np.log(weights) if isinstance(metric, SOMF) else metric.luptitude(weights)


def _kernels(cells: Cells, metric: Metric) -> tuple[ModuleType, somf.SomfSearch | chi2.Chi2Search]:
    """Return the metric's kernels, and new working space for one thread."""
    if isinstance(metric, SOMF):
        return somf, somf.make_search(cells, metric)
    return chi2, chi2.make_search(cells, metric)


def _read_only(array: FloatArray) -> FloatArray:
    """Return a read-only view, so that Numba compiles for one type of array and not two."""
    view = array.view()
    view.flags.writeable = False
    return view
