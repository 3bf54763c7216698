"""The data vector of an analysis: read or measured, with the configured n(z) and statistics."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.config.cosmo import CosmoConfig, Marginalisation, NzConfig
from phenoz.cosmology.inference.models import DES_Y3_MEANS, MODELS, NEVER
from phenoz.cosmology.inference.priors import POSSIBLE, GaussianCopula, Prior, family
from phenoz.cosmology.theory import ModeBasis
from phenoz.cosmology.twopoint import GAMMAT, STATISTICS, Layout, TwoPoint
from phenoz.errors import InputError
from phenoz.export.twopoint import read_covariance, read_nz_file
from phenoz.modes.prior import JOINT, SCORES, AmplitudePrior, Modes, ShiftStretch
from phenoz.nz import RedshiftDistribution
from phenoz.results.reading import Results

Kind = Literal["source", "lens"]
KINDS: tuple[Kind, Kind] = ("source", "lens")
PLURAL = {"source": "sources", "lens": "lenses"}
#: Added to the variance of each shift and stretch, so that one which no draw moves has a prior.
LEAST_VARIANCE = 1e-12


@dataclass(frozen=True, eq=False)
class NzTreatment:
    """The treatment of the sources or of the lenses.

    Attributes
    ----------
    nz
        What replaces the data's n(z). With modes, it is the ensemble's mean, not the estimate.
    prior
        That of a run's modes, or of its shifts and stretches.
    truth
        The n(z) that synthetic values are made from, if it is another.
    """

    kind: Kind
    method: Marginalisation
    nz: RedshiftDistribution | None = None
    prior: GaussianCopula = field(default_factory=GaussianCopula)
    run: Results | None = None
    basis: ModeBasis | None = None
    truth: RedshiftDistribution | None = None

    @property
    def moves(self) -> tuple[str, str]:
        """The families of its shifts and of its stretches."""
        return f"{self.kind}_shift", f"{self.kind}_stretch"

    @property
    def modes(self) -> Modes | None:
        """The run's modes, if they are in use."""
        return self.run.modes if self.run and self.basis else None

    def modes_moving(self, bins: IntArray) -> list[str]:
        """Return the parameters of the modes that move any of these bins."""
        if self.basis is None:
            return []
        modes = zip(self.basis.names, self.basis.decoder, strict=True)
        return [name for name, mode in modes if mode[bins].any()]


def redshifts_of(config: CosmoConfig, kind: Kind, named: Collection[str]) -> NzTreatment:
    """Read what the configuration names for a sample. `named` are the keys that set parameters."""
    path = config.sources if kind == "source" else config.lenses
    settings = config.source_nz if kind == "source" else config.lens_nz
    run, families = _run_at(path), {family(name) for name in named}
    method = settings.marginalise or _default(config.task, kind, run, families)
    found = NzTreatment(kind, method, read_nz_file(path, kind) if path else None, run=run)
    if method == "modes":
        found = _with_modes(found, settings, path)
    elif settings.clip:
        raise InputError(
            f"only modes make an n(z) negative, and none are in use. "
            f"Set {kind}_nz.marginalise to modes, or remove the key.",
            key=f"{kind}_nz.clip",
        )
    elif method == "shift_stretch" and run is not None and run.shift_stretch is not None:
        found = replace(found, prior=_shift_stretch_prior(found, run.shift_stretch))
    if settings.truth is None:
        return found
    other = _run_at(settings.truth)
    if method == "modes" and other is not None and other.modes is not None:
        return replace(found, truth=RedshiftDistribution(other.modes.z_edges, other.modes.mean))
    return replace(found, truth=read_nz_file(settings.truth, kind))


def _run_at(named: str | None) -> Results | None:
    if named is None:
        return None
    path = Path(named)
    run = path if path.is_dir() else path.parent if path.name == "nz.fits" else None
    return Results.open(run) if run and (run / "summary.json").exists() else None


def _default(task: str, kind: Kind, run: Results | None, families: set[str]) -> Marginalisation:
    """Modes if there are any, unless the configuration speaks of shifts and stretches instead."""
    if f"{kind}_mode" in families:
        return "modes"
    if task not in ("chain", "forecast"):
        return "fixed"
    if run is None or families & {f"{kind}_shift", f"{kind}_stretch"} or run.modes is None:
        return "shift_stretch"
    return "modes"


def _with_modes(sample: NzTreatment, settings: NzConfig, path: str | None) -> NzTreatment:
    kind, modes = sample.kind, sample.run.modes if sample.run else None
    if modes is None:
        fault = f"{path} is not a run with modes" if path else "the data's own n(z) has no modes"
        raise InputError(
            f"{fault}. Under {PLURAL[kind]}:, name a finished run that has them, or "
            "marginalise by shift_stretch.",
            key=f"{kind}_nz",
        )
    names = tuple(
        f"{kind}_mode_{rank + 1}" if own == JOINT else f"{kind}_mode_{own + 1}_{rank + 1}"
        for own, rank in zip(modes.bin, modes.rank, strict=True)
    )
    return replace(
        sample,
        nz=RedshiftDistribution(modes.z_edges, modes.mean),
        prior=_learnt_prior(names, modes.amplitudes),
        basis=ModeBasis(names, modes.decoder, settings.clip),
    )


def _learnt_prior(names: tuple[str, ...], amplitudes: FloatArray) -> GaussianCopula:
    if not names:
        return GaussianCopula()
    learnt = AmplitudePrior.of(amplitudes)
    shapes = {n: np.array([SCORES, row]) for n, row in zip(names, learnt.quantiles, strict=True)}
    return GaussianCopula(dict.fromkeys(names, Prior(sigma=1.0)), learnt.correlation, shapes)


def _shift_stretch_prior(sample: NzTreatment, stored: ShiftStretch) -> GaussianCopula:
    mean, covariance = stored.mean, stored.covariance
    names = [f"{move}_{index + 1}" for move in sample.moves for index in range(mean.shape[1])]
    prior = GaussianCopula.normal(
        names, mean.ravel(), covariance + LEAST_VARIANCE * np.eye(len(names))
    )
    return prior.among(
        {n: Prior(*POSSIBLE[family(n)], p.mean, p.sigma) for n, p in prior.priors.items()}
    )


SAME_MEAN = 0.005


def des_samples(data: TwoPoint) -> set[str]:
    """Return which of "source" and "lens" are DES Y3's own measurements, going by their n(z)."""
    found = set()
    for sample, nz in (("source", data.sources), ("lens", data.lenses)):
        means = DES_Y3_MEANS[sample][: nz.n_bins if nz else 0]
        if nz and len(means) == nz.n_bins and np.allclose(nz.mean, means, 0, SAME_MEAN):
            found.add(sample)
    return set() if data.from_phenoz else found


def prepared(config: CosmoConfig, data: TwoPoint, samples: Sequence[NzTreatment]) -> TwoPoint:
    """Swap in the configured covariance and n(z), and keep the wanted statistics."""
    if isinstance(config.covariance, str):
        data = replace(data, covariance=read_covariance(config.covariance, len(data.layout)))
    wanted = config.statistics or MODELS[config.model].statistics
    present = [STATISTICS[index] for index in np.unique(data.layout.statistic)]
    lacking = [name for name in wanted if name not in present]
    if len(lacking) == len(wanted) or (config.statistics and lacking):
        raise InputError(
            f"the data have {', '.join(present)}, and no {lacking[0]}", key="statistics"
        )
    data = data.take(np.isin(data.layout.statistic, [STATISTICS.index(name) for name in wanted]))

    sources, lenses = (
        _distribution(config, sample, own, int(bins.max(initial=-1)) + 1)
        for sample, own, bins in zip(
            samples, (data.sources, data.lenses), data.layout.bins_in_use, strict=True
        )
    )
    return replace(data, sources=sources, lenses=lenses)


def _distribution(
    config: CosmoConfig, sample: NzTreatment, own: RedshiftDistribution | None, n_bins: int
) -> RedshiftDistribution | None:
    key = PLURAL[sample.kind]
    others = {
        key: (getattr(config, key), sample.nz),
        f"{sample.kind}_nz.truth": (getattr(config, f"{sample.kind}_nz").truth, sample.truth),
    }
    for name, (path, nz) in others.items():
        if nz is not None and not n_bins:
            raise InputError(f"{name}: none of the statistics in use has {key}")
        if nz is not None and nz.n_bins not in (n_bins, own and own.n_bins):
            raise InputError(
                f"{name}: the n(z) in {path} has {nz.n_bins} bins, and the data have {n_bins}. "
                "Give an n(z) of the same bins."
            )
    return (sample.nz or own) if n_bins else None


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
                f"the data have {name} for bins {first} and {second}, for which "
                f"{config.model} has no scale cut. Give one under cuts.{name}.",
                key="cuts",
            )
    low, high = np.array([limits.get(pair, (0, np.inf)) for pair in pairs]).T
    kept = (layout.angle >= low) & (layout.angle <= high)
    if not kept.any() and config.task != "measure":
        raise InputError("no point is left. Angles are in arcminutes.", key="cuts")
    return kept


def _pair(statistic: str, first: int, second: int) -> Pair:
    swapped = first > second and statistic != STATISTICS[GAMMAT]
    return (statistic, second, first) if swapped else (statistic, first, second)


def _named(statistic: str, text: str, present: set[Pair]) -> Pair:
    bins = re.fullmatch(r"\s*(\d{1,3})\s*[, -]\s*(\d{1,3})\s*", text)
    pair = bins and _pair(statistic, int(bins[1]), int(bins[2]))
    if not pair or pair not in present:
        raise InputError(
            f'"{text}" is not a pair of the data\'s bins, such as "1,2"', key=f"cuts.{statistic}"
        )
    return pair
