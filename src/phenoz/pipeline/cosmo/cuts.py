"""Which points of a data vector an analysis keeps."""

import re

import numpy as np

from phenoz.arrays import BoolArray
from phenoz.cosmology.inference.models import MODELS, NEVER
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, Layout
from phenoz.errors import InputError
from phenoz.pipeline.cosmo.config import CosmoConfig

Pair = tuple[str, int, int]


def kept_points(config: CosmoConfig, layout: Layout, *, strict: bool) -> BoolArray:
    """Return which points lie within the model's cuts, as the configuration changes them.

    A pair of bins without a cut is refused if `strict`, and otherwise kept whole.
    """
    columns = (layout.statistic.tolist(), layout.first.tolist(), layout.second.tolist())
    pairs = [_pair(STATISTICS[s], i + 1, j + 1) for s, i, j in zip(*columns, strict=True)]
    limits = {pair: (low, np.inf) for pair, low in MODELS[config.model].cuts.items()}
    for statistic, cut in config.cuts.items():
        own = {pair for pair in pairs if pair[0] == statistic}
        named = (
            {_named(statistic, text, own): v for text, v in cut.items()}
            if isinstance(cut, dict)
            else {pair: cut for pair in own if limits.get(pair, (0,))[0] != NEVER}
        )
        limits |= {pair: v if isinstance(v, tuple) else (v, np.inf) for pair, v in named.items()}
    for name, first, second in pairs:
        if strict and (name, first, second) not in limits:
            raise InputError(
                f"cuts: the data have {name} for bins {first} and {second}, for which "
                f"{config.model} has no scale cut. Give one under cuts.{name}."
            )
    low, high = np.array([limits.get(pair, (0, np.inf)) for pair in pairs]).T
    kept = (layout.angle >= low) & (layout.angle <= high)
    if not kept.any() and config.task != "measure":
        raise InputError("cuts: no point is left. Angles are in arcminutes.")
    return kept


def _pair(statistic: str, first: int, second: int) -> Pair:
    swapped = first > second and statistic != STATISTICS[GAMMAT]
    return (statistic, second, first) if swapped else (statistic, first, second)


def _named(statistic: str, text: str, present: set[Pair]) -> Pair:
    bins = re.fullmatch(r"\s*(\d{1,3})\s*[, -]\s*(\d{1,3})\s*", text)
    pair = bins and _pair(statistic, int(bins[1]), int(bins[2]))
    if not pair or pair not in present:
        raise InputError(
            f'cuts.{statistic}: "{text}" is not a pair of the data\'s bins, such as "1,2"'
        )
    return pair
