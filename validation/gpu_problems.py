"""What the GPU's tests and benchmark share. Like them, it needs only NumPy and Numba."""

import numpy as np

from phenoz.clustering.importance import TILE, WeighingProblem


def random_problem(rng, slices, first_bin, points, rows):
    """Return bins of `slices` slices, in groups that start at `first_bin`, which fit their data."""
    size, first_slice = sum(slices), np.cumsum([0, *slices])
    factor = rng.normal(0, 0.1 / np.sqrt(size), (size, size))
    centre = np.concatenate([rng.dirichlet(np.full(count, 5.0)) for count in slices])
    terms = rng.normal(0, 10, (points, size, rows))
    model = np.add.reduceat(terms[:, :, -1] * centre, first_slice[first_bin[:-1]], axis=1).T
    return WeighingProblem(
        key=np.uint64(0xFEDCBA9876543210),
        factor=np.pad(factor, ((0, 0), (0, -size % TILE))).astype(np.float32),
        log_centre=np.log(centre).astype(np.float32),
        slice_z=np.linspace(0.1, 1.3, size),
        first_slice=first_slice,
        first_bin=np.array(first_bin),
        data=np.ascontiguousarray(rng.normal(-model, 1)),
        terms=terms,
    )
