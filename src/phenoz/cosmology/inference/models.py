"""A model, which is a survey's choices for an analysis, and the points that it fits."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from types import MappingProxyType
from typing import Literal

import numpy as np

from phenoz.arrays import BoolArray
from phenoz.cosmology.inference.nz_treatment import KINDS, Kind
from phenoz.cosmology.inference.priors import GaussianCopula, Prior
from phenoz.cosmology.twopoint import (
    CLUSTERING,
    GALAXY_SHEAR,
    SHEAR,
    STATISTIC_NAMES,
    STATISTICS,
    Layout,
    TwoPoint,
)
from phenoz.errors import InputError, Problem

#: A statistic's name, and its two bins from 1.
Pair = tuple[str, int, int]
#: The smallest scale kept, or the smallest and the largest, in arcminutes or multipoles.
AngleCut = float | tuple[float, float]
#: By statistic: one cut for all its pairs of bins, or cuts by pair, as in ``{"1,2": 10}``.
CutChanges = Mapping[str, AngleCut | Mapping[str, AngleCut]]
#: Priors, by the name of a parameter or of its family.
PriorChanges = Mapping[str, Prior | Literal["fixed"]]

#: The tracers of the statistics that each probe stands for, in real or in harmonic space.
PROBES = {
    "shear": (SHEAR,),
    "2x2pt": (GALAXY_SHEAR, CLUSTERING),
    "3x2pt": (SHEAR, GALAXY_SHEAR, CLUSTERING),
}
#: A cut that leaves a pair of bins out.
NEVER = float("inf")
#: An n(z) is a survey's own if its means are this near to the published ones.
SAME_MEAN = 0.005


@dataclass(frozen=True)
class Model:
    """A survey's choices for an analysis. `phenoz.load_model` reads one from YAML.

    Attributes
    ----------
    name
        What messages call it.
    statistics
        Those that it fits, or probes such as "shear". With none, it fits all that the data have.
    cuts
        The smallest scale kept, or the smallest and the largest: by statistic and bins from 1, or
        by a statistic's name for all its pairs. With none at all, every point is kept.
    fiducial
        The values of the parameters. A name without a number, such as "bias", serves every bin.
    priors
        The prior of each that varies, named in the same way. The others are fixed.
    copula
        The correlations between some of those priors.
    nonlinear
        "halofit" or "hmcode".
    published_for
        The mean redshifts, by sample, of the bins whose calibrations the priors are centred on.
        For other bins, and for data that phenoz wrote, they are centred on the fiducial values.
        With None, they hold for any data.
    covariance_mocks
        The number of mocks from which the data's covariance was estimated, if it was.
    source_file, psf_files
        The files, beside the data's, of the sources' n(z), and of the PSF's templates and prior.
    """

    name: str
    statistics: tuple[str, ...]
    cuts: Mapping[Pair | str, AngleCut]
    fiducial: Mapping[str, float]
    priors: PriorChanges
    copula: GaussianCopula = field(default_factory=GaussianCopula)
    nonlinear: str = "halofit"
    published_for: Mapping[Kind, Sequence[float]] | None = None
    covariance_mocks: int | None = None
    source_file: str | None = None
    psf_files: tuple[str, str] | None = None


def calibrated_samples(model: Model, data: TwoPoint) -> set[Kind]:
    """Return the samples of `data` that the calibrations of `model` are for, by their n(z)."""
    if model.published_for is None:
        return set(KINDS)
    kinds = set() if data.from_phenoz else set(KINDS)
    for kind, published in model.published_for.items():
        nz = data.sources if kind == "source" else data.lenses
        means = published[: nz.n_bins if nz else 0]
        if not (nz and len(means) == nz.n_bins and np.allclose(nz.mean, means, 0, SAME_MEAN)):
            kinds.discard(kind)
    return kinds


def statistics_meant(names: Sequence[str], layout: Layout) -> list[str]:
    """Return the statistics that `names` stand for. A probe's are in the space of the `layout`."""
    meant = []
    for name in names or layout.statistic_names:
        members = [s for s in STATISTICS if name == s.name or s.tracers in PROBES.get(name, ())]
        spaces = {s.harmonic for s in members if s.name in layout.statistic_names}
        meant += [s.name for s in members if s.harmonic in (spaces or layout.harmonic)] or [name]
    return meant


def kept_points(
    model: Model, layout: Layout, cuts: CutChanges = MappingProxyType({}), *, strict: bool = True
) -> BoolArray:
    """Return which points lie within a model's scale cuts.

    Parameters
    ----------
    model
        Gives the cuts.
    layout
        The points, which are judged by their representative scales.
    cuts
        Changes, by statistic. Each is the smallest scale, in arcminutes or multipoles, or a tuple
        of the smallest and the largest. It is for every pair of bins that the model uses, or is
        given by pair, as in ``{"xip": {"1,2": 10}}``.
    strict
        Whether to refuse a pair of bins that has no cut, in a model that has cuts for others, or
        else keep it whole.

    Returns
    -------
    ndarray
        Shape (points,): true for those kept.
    """
    columns = (layout.statistic.tolist(), layout.first.tolist(), layout.second.tolist())
    pairs = [_pair(STATISTIC_NAMES[s], i + 1, j + 1) for s, i, j in zip(*columns, strict=True)]
    limits = {p: model.cuts[key] for p in set(pairs) for key in (p[0], p) if key in model.cuts}
    for statistic, cut in cuts.items():
        if statistic not in STATISTIC_NAMES:
            raise InputError(
                f'"{statistic}" is not one of {", ".join(STATISTIC_NAMES)}', key="cuts"
            )
        if STATISTICS[STATISTIC_NAMES.index(statistic)].harmonic not in layout.harmonic:
            names = ", ".join(layout.statistic_names)
            raise InputError(f"the data are in the other space: {names}", key=f"cuts.{statistic}")
        present = {pair for pair in pairs if pair[0] == statistic}
        if not isinstance(cut, Mapping):
            limits |= {pair: cut for pair in present if limits.get(pair) != NEVER}
            continue
        for text, scales in cut.items():
            if (pair := named_pair(statistic, text)) not in present:
                raise InputError(
                    f'"{text}" is not a pair of the data\'s bins', key=f"cuts.{statistic}"
                )
            limits[pair] = scales
    if strict and model.cuts and (uncut := sorted(set(pairs) - limits.keys())):
        raise InputError.listing(
            Problem(
                f"{model.name} has no scale cut for the data's bins "
                f"{'; '.join(f'{i},{j}' for _, i, j in group)}. Give one for all, or for each.",
                f"cuts.{name}",
            )
            for name, group in groupby(uncut, key=lambda pair: pair[0])
        )
    low, high = np.array([np.append(limits.get(pair, 0), np.inf)[:2] for pair in pairs]).T
    return (layout.angle >= low) & (layout.angle <= high)


def named_pair(statistic: str, text: str) -> Pair:
    """Return the pair of bins of a `statistic` that a `text` such as "1,2" names."""
    if not (bins := re.fullmatch(r"\s*(\d{1,3})\s*[, -]\s*(\d{1,3})\s*", text)):
        raise InputError(f'"{text}" is not a pair of bins, such as "1,2"', key=f"cuts.{statistic}")
    return _pair(statistic, int(bins[1]), int(bins[2]))


def _pair(statistic: str, first: int, second: int) -> Pair:
    swapped = first > second and STATISTICS[STATISTIC_NAMES.index(statistic)].symmetric
    return (statistic, second, first) if swapped else (statistic, first, second)
