"""The named models, which are DES's analyses: statistics, scale cuts, fiducial values and priors.

The sources are Campos et al. (2024), Table 5, and Giannini et al. (2025), Tables 1 and 2, with the
corrections that docs/chains.md lists.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from types import MappingProxyType
from typing import TypeVar

import numpy as np

from phenoz.arrays import BoolArray
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.twopoint import STATISTIC_NAMES, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError, Problem

T = TypeVar("T")
#: A statistic's name, and its two bins from 1.
Pair = tuple[str, int, int]
#: The smallest angle kept, or the smallest and the largest, in arcminutes.
AngleCut = float | tuple[float, float]
#: By statistic: one cut for all its pairs of bins, or cuts by pair, as in ``{"1,2": 10}``.
CutChanges = Mapping[str, AngleCut | Mapping[str, AngleCut]]

#: Parameters that each bin has, by sample, with their values where a model gives none.
PER_SOURCE: dict[str, float | None] = {"m": 0.0, "source_shift": 0.0, "source_stretch": 1.0}
PER_LENS: dict[str, float | None] = {
    "bias": None,
    "magnification": 0.0,
    "lens_shift": 0.0,
    "lens_stretch": 1.0,
}
#: A cut that leaves a pair of bins out.
NEVER = float("inf")
#: The mean redshifts of the DES Y3 samples, on whose calibrations the Y3 priors are centred.
DES_Y3_MEANS = {
    "source": (0.336, 0.521, 0.741, 0.936),
    "lens": (0.3007, 0.4569, 0.6206, 0.7689, 0.8853, 0.9670),
}
#: An n(z) is DES's own if its means are this near to those.
SAME_MEAN = 0.005


@dataclass(frozen=True)
class Model:
    """A survey's choices for an analysis.

    Attributes
    ----------
    name
        What messages call it.
    statistics
        Those that it fits, among "xip", "xim", "gammat" and "wtheta".
    cuts
        The smallest angle kept, in arcminutes, by statistic and bins from 1.
    fiducial
        The values of the parameters, by name.
    priors
        The prior of each that varies. The others are fixed at their fiducial values.
    """

    name: str
    statistics: tuple[str, ...]
    cuts: Mapping[Pair, float]
    fiducial: Mapping[str, float]
    priors: Mapping[str, Prior]


def _each(name: str, values: Iterable[T]) -> dict[str, T]:
    return {f"{name}_{number}": value for number, value in enumerate(values, start=1)}


def _normal(name: str, means: Iterable[float], sigmas: Iterable[float]) -> dict[str, Prior]:
    return _each(name, (Prior(mean=m, sigma=s) for m, s in zip(means, sigmas, strict=True)))


_PAIRS = [(i, j) for i in range(1, 5) for j in range(i, 5)]
#: DES Y3's cuts (Krause et al. 2021; Porredon et al. 2022). Those on lenses are 6 and 8 Mpc/h.
_XIP = (2.475, 6.217, 6.217, 4.938, 6.217, 6.217, 6.217, 6.217, 6.217, 4.938)
_XIM = (24.75, 62.17, 62.17, 49.38, 62.17, 78.27, 78.27, 78.27, 78.27, 62.17)
_GAMMAT = (25.41, 18.26, 13.06, 10.87, NEVER, NEVER)
_WTHETA = (33.88, 24.35, 17.41, 14.49, NEVER, NEVER)
_Y3_CUTS = {
    **{("xip", *pair): angle for pair, angle in zip(_PAIRS, _XIP, strict=True)},
    **{("xim", *pair): angle for pair, angle in zip(_PAIRS, _XIM, strict=True)},
    **{("gammat", i, j): angle for i, angle in enumerate(_GAMMAT, 1) for j in range(1, 5)},
    **{("wtheta", i, i): angle for i, angle in enumerate(_WTHETA, 1)},
}

_Y3_SHEAR = Model(
    name="des-y3-shear",
    statistics=("xip", "xim"),
    cuts=_Y3_CUTS,
    fiducial={"omega_m": 0.3, "omega_b": 0.048, "h": 0.69, "n_s": 0.97, "a_s": 2.19e-9}
    | {"m_nu": 0.0773, "w": -1.0, "log_t_agn": 7.8, "ia_z0": 0.62}
    | {"ia_a1": 0.7, "ia_a2": -1.36, "ia_eta1": -1.7, "ia_eta2": -2.5, "ia_b_ta": 1.0},
    priors={
        "omega_m": Prior(0.1, 0.9),
        "omega_b": Prior(0.03, 0.07),
        "h": Prior(0.55, 0.91),
        "n_s": Prior(0.87, 1.07),
        "a_s": Prior(0.5e-9, 5e-9),
        "m_nu": Prior(0.056, 0.6),  # Omega_nu h^2 from 0.0006 to 0.00644.
        **dict.fromkeys(("ia_a1", "ia_a2", "ia_eta1", "ia_eta2"), Prior(-5, 5)),
        "ia_b_ta": Prior(0, 2),
        **_normal("m", (-0.0063, -0.0198, -0.0241, -0.0369), (0.0091, 0.0078, 0.0076, 0.0076)),
        **_normal("source_shift", (0, 0, 0, 0), (0.018, 0.015, 0.011, 0.017)),
    },
)

_Y3_MAGLIM = replace(
    _Y3_SHEAR,
    name="des-y3-maglim",
    statistics=("xip", "xim", "gammat", "wtheta"),
    fiducial={
        **_Y3_SHEAR.fiducial,
        **_each("bias", (1.5, 1.8, 1.8, 1.9, 2.3, 2.3)),
        **_each("magnification", (2 * (a - 1) for a in (1.21, 1.15, 1.88, 1.97, 1.78, 2.48))),
    },
    priors={
        **_Y3_SHEAR.priors,
        **_each("bias", [Prior(0.8, 3)] * 6),
        **_normal(
            "lens_shift",
            (-0.009, -0.035, -0.005, -0.007, 0.002, 0.002),
            (0.007, 0.011, 0.006, 0.006, 0.007, 0.008),
        ),
        **_normal(
            "lens_stretch",
            (0.975, 1.306, 0.87, 0.918, 1.08, 0.845),
            (0.062, 0.093, 0.054, 0.051, 0.067, 0.073),
        ),
    },
)

_Y6_MAGNIFICATION = (0.43, 0.30, 1.75, 1.94, 1.56, 2.96)
#: Giannini et al. (2025), Table 1, SOMPZ+WZ: the errors on the means, the widths, and their errors.
_Y6_SHIFTS = (0.0063, 0.0077, 0.0073, 0.0065, 0.0062, 0.0131)
_Y6_WIDTHS = (0.0793, 0.0916, 0.0605, 0.0692, 0.0604, 0.0889)
_Y6_WIDTH_ERRORS = (0.0027, 0.0040, 0.0021, 0.0021, 0.0028, 0.0088)
_Y6 = Model(
    name="des-y6-3x2pt",
    statistics=_Y3_MAGLIM.statistics,
    cuts=_Y3_CUTS,
    fiducial={"omega_m": 0.31, "omega_b": 0.051, "h": 0.69, "n_s": 0.965, "a_s": 1.831e-9}
    | {"m_nu": 0.077, "w": -1.0, "log_t_agn": 7.8, "ia_z0": 0.3}
    | {"ia_a1": 0.13, "ia_a2": -0.2, "ia_eta1": 2.0, "ia_eta2": 2.0, "ia_b_ta": 1.0}
    | _each("bias", (1.54, 1.81, 1.85, 1.76, 1.93, 1.90))
    | _each("magnification", _Y6_MAGNIFICATION),
    priors={
        "omega_m": Prior(0.1, 0.6),
        "omega_b": Prior(0.03, 0.07),
        "h": Prior(0.58, 0.8),
        "n_s": Prior(0.93, 1.0),
        "a_s": Prior(0.5e-9, 5e-9),
        "m_nu": Prior(0.06, 0.6),
        "ia_a1": Prior(-1, 3),
        "ia_a2": Prior(-3, 3),
        **dict.fromkeys(("ia_eta1", "ia_eta2"), Prior(-5, 5, sigma=3)),
        **_each("bias", [Prior(0.8, 3)] * 6),
        **_normal("magnification", _Y6_MAGNIFICATION, (0.51, 0.48, 0.39, 0.35, 0.71, 0.95)),
        **_normal("m", (0, 0, 0, 0), (0.0091, 0.0078, 0.0076, 0.0076)),
        **_normal("source_shift", (0, 0, 0, 0), (0.018, 0.015, 0.011, 0.017)),
        **_normal("lens_shift", [0] * 6, _Y6_SHIFTS),
        **_normal(
            "lens_stretch",
            [1] * 6,
            (error / width for error, width in zip(_Y6_WIDTH_ERRORS, _Y6_WIDTHS, strict=True)),
        ),
    },
)

MODELS = {model.name: model for model in (_Y3_SHEAR, _Y3_MAGLIM, _Y6)}


def des_samples(data: TwoPoint) -> set[str]:
    """Return which of "source" and "lens" in `data` are DES Y3's own, going by their n(z)."""
    kinds = set()
    for kind, nz in (("source", data.sources), ("lens", data.lenses)):
        means = DES_Y3_MEANS[kind][: nz.n_bins if nz else 0]
        if nz and len(means) == nz.n_bins and np.allclose(nz.mean, means, 0, SAME_MEAN):
            kinds.add(kind)
    return set() if data.from_phenoz else kinds


def kept_points(
    model: Model, layout: Layout, cuts: CutChanges = MappingProxyType({}), *, strict: bool = True
) -> BoolArray:
    """Return which points lie within a model's scale cuts.

    Parameters
    ----------
    model
        Gives the cuts.
    layout
        The points, which are judged by their representative angles.
    cuts
        Changes, by statistic. Each is the smallest angle in arcminutes, or a tuple of the smallest
        and the largest. It is for every pair of bins that the model uses, or is given by pair, as
        in ``{"xip": {"1,2": 10}}``.
    strict
        Whether to refuse a pair of bins that has no cut, or else keep it whole.

    Returns
    -------
    ndarray
        Shape (points,): true for those kept.
    """
    columns = (layout.statistic.tolist(), layout.first.tolist(), layout.second.tolist())
    pairs = [_pair(STATISTIC_NAMES[s], i + 1, j + 1) for s, i, j in zip(*columns, strict=True)]
    limits = {pair: (low, np.inf) for pair, low in model.cuts.items()}
    for statistic, cut in cuts.items():
        if statistic not in STATISTIC_NAMES:
            raise InputError(
                f'"{statistic}" is not one of {", ".join(STATISTIC_NAMES)}', key="cuts"
            )
        present = {pair for pair in pairs if pair[0] == statistic}
        named = (
            {_named_pair(statistic, text, present): angles for text, angles in cut.items()}
            if isinstance(cut, Mapping)
            else {pair: cut for pair in present if limits.get(pair, (0,))[0] != NEVER}
        )
        limits |= {pair: v if isinstance(v, tuple) else (v, np.inf) for pair, v in named.items()}
    if strict and (uncut := sorted(set(pairs) - limits.keys())):
        raise InputError.listing(
            Problem(
                f"{model.name} has no scale cut for the data's bins "
                f"{'; '.join(f'{i},{j}' for _, i, j in group)}. Give one for all, or for each.",
                f"cuts.{name}",
            )
            for name, group in groupby(uncut, key=lambda pair: pair[0])
        )
    low, high = np.array([limits.get(pair, (0, np.inf)) for pair in pairs]).T
    return (layout.angle >= low) & (layout.angle <= high)


def _pair(statistic: str, first: int, second: int) -> Pair:
    swapped = first > second and STATISTICS[STATISTIC_NAMES.index(statistic)].symmetric
    return (statistic, second, first) if swapped else (statistic, first, second)


def _named_pair(statistic: str, text: str, present: set[Pair]) -> Pair:
    bins = re.fullmatch(r"\s*(\d{1,3})\s*[, -]\s*(\d{1,3})\s*", text)
    pair = bins and _pair(statistic, int(bins[1]), int(bins[2]))
    if not pair or pair not in present:
        raise InputError(
            f'"{text}" is not a pair of the data\'s bins, such as "1,2"', key=f"cuts.{statistic}"
        )
    return pair
