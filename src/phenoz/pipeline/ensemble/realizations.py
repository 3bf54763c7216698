"""Making any of a run's draws again, from its seed and the draw's number."""

from collections.abc import Sequence

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.config.loading import ConfigLike
from phenoz.errors import InputError
from phenoz.parallel import no_progress
from phenoz.pipeline.ensemble.model import ErrorModel
from phenoz.pipeline.job import estimated


def realizations(config: ConfigLike, numbers: Sequence[int]) -> FloatArray:
    """Return draws as probability in each redshift interval, of shape (draws, bins, n_z).

    Draws count from 0, and may lie beyond the configured number.
    """
    wanted = np.asarray(numbers)
    if wanted.ndim != 1 or wanted.dtype.kind not in "iu" or np.any(wanted < 0):
        raise InputError("give a list of whole numbers from 0", key="numbers")
    with estimated(config, None, no_progress) as (products, _, workers):
        if not products.config.uncertainty.realizations:
            raise InputError("uncertainty.realizations is 0, so this run has no draws")
        return ErrorModel.of(products, workers).draws(wanted.astype(np.int64))
