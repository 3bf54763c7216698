"""Running a chain on an emulator that is checked against CAMB, and refined until it passes."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import platformdirs

from phenoz.commands.cosmo.analysis import Analysis
from phenoz.config.cosmo import CovarianceConfig
from phenoz.cosmology import theory
from phenoz.cosmology.inference.likelihood import Likelihood, best_fit, fisher_covariance
from phenoz.cosmology.inference.priors import CALIBRATIONS, family
from phenoz.cosmology.inference.sampling import Chain, sample
from phenoz.cosmology.inference.space import (
    Box,
    Posterior,
    Space,
    box_around,
    first_box,
    pressed_edges,
)
from phenoz.cosmology.theory import COSMOLOGICAL, CambSpectra, Emulator
from phenoz.parallel import Progress
from phenoz.runtime.disk import atomic
from phenoz.runtime.store import Store

log = logging.getLogger(__name__)
#: An emulator that other code trained is never reused.
_CODE = b"".join(path.read_bytes() for path in sorted(Path(theory.__file__).parent.glob("*.py")))


def emulator_for(
    spectra: CambSpectra,
    box: Box,
    fiducial: Mapping[str, float],
    progress: Progress,
    *,
    runs: int | None = None,
) -> Emulator:
    """Return the emulator of a box, in which the other parameters have their `fiducial` values."""
    fixed = {n: v for n, v in fiducial.items() if n in COSMOLOGICAL and n not in (*box, "a_s")}
    settings = [
        box,
        fixed,
        runs,
        spectra.nonlinear,
        spectra.z_max,
        version("camb"),
        version("fast-pt"),
    ]
    key = hashlib.sha256(json.dumps(settings, sort_keys=True).encode() + _CODE).hexdigest()[:24]
    folder = Path(os.environ.get("PHENOZ_CACHE") or platformdirs.user_cache_dir("phenoz"))
    path = folder / f"emulator-{key}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return Emulator.from_arrays(dict(arrays))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        log.info("%s is absent or damaged, so the emulator is trained", path)

    ordered = dict(sorted(box.items()))
    emulator = Emulator.train(
        spectra, ordered, fixed, runs=runs, progress=partial(progress, "Training the emulator")
    )
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary, temporary.open("wb") as new:
            np.savez(new, allow_pickle=False, **emulator.to_arrays())
    except OSError as error:
        log.warning(
            "The emulator cannot be kept in %s: %s. Set PHENOZ_CACHE.", folder, error.strerror
        )
    return emulator


CHECKED_DRAWS, CHECKED_LEVEL = 20, 95
#: The chi-square of the emulator's error that is allowed: for shear alone, and with lenses.
SHEAR_LIMIT, LENS_LIMIT = 0.1, 0.5
ATTEMPTS = 4
#: A narrower box reaches this many of the best fit's errors, and is worth it below this share.
NARROW_ERRORS, NARROW_SHARE = 6.0, 0.4
SHAPING = ("omega_m", "s8")
REFINED_RUNS = 60


@dataclass(frozen=True, eq=False)
class ChainResult:
    """A chain, its best fit, and how its emulator did.

    Attributes
    ----------
    best
        The stand-ins at the best fit. The chain holds the parameters themselves.
    emulator_error, emulator_limit
        The 95th percentile, over posterior draws, of the chi-square of emulator less CAMB; and
        what is allowed.
    truncated
        The parameters whose posterior still presses on an edge of the emulator's box.
    """

    chain: Chain
    best: dict[str, float]
    integrated: list[str]
    emulator_error: float
    emulator_limit: float
    emulators: int
    truncated: list[str]


@dataclass(frozen=True, eq=False)
class Start:
    """The box to sample in, and the best fit there."""

    box: Box
    fit: dict[str, float]


def first_fit(analysis: Analysis, progress: Progress) -> Start:
    """Fit in the first box, and again in a narrower one if the data need little of it."""
    amplitudes = {n: v.item() for n, v in analysis.spectra.amplitudes(analysis.fiducial).items()}
    theory, box = analysis.theory(analysis.fiducial), first_box(analysis.priors, amplitudes)
    fit = analysis.fiducial | {"s8": amplitudes["s8"]}
    for last in (False, True):
        spectra, space = _space(analysis, box, progress)
        likelihood = analysis.likelihood(theory.with_spectra(spectra))
        fit = best_fit(
            space.misfit(likelihood),
            space.fixed | {name: fit[name] for name in space.sampled},
            space.sampled,
        )
        if last or not set(SHAPING) <= set(space.sampled):
            break
        errors = np.sqrt(np.diag(fisher_covariance(likelihood, fit, space.sampled)))
        reach = dict(zip(space.sampled, NARROW_ERRORS * errors, strict=True))
        narrow = box_around(
            {n: (fit[n] - reach[n], fit[n] + reach[n]) for n in SHAPING}, analysis.priors
        )
        if np.prod([np.ptp(narrow[name]) / np.ptp(box[name]) for name in SHAPING]) > NARROW_SHARE:
            break
        box = narrow
    return Start(box, fit)


def run_chain(
    analysis: Analysis, store: Store, progress: Progress, key: list[object]
) -> tuple[Analysis, ChainResult]:
    """Return the analysis with its final covariance, and the chain. `key` is all it depends on."""
    start = store.stage("first_fit", Start, key, lambda _: first_fit(analysis, progress))
    covariance = analysis.config.covariance
    if isinstance(covariance, CovarianceConfig) and covariance.at_best_fit:
        analysis = analysis.with_covariance_at(
            analysis.coupling.point(start.value.fit), store, progress
        )
    stage = store.stage(
        "chain",
        ChainResult,
        [start],
        lambda folder: _refined(analysis, start.value, folder, progress),
    )
    return analysis, stage.value


def _refined(analysis: Analysis, start: Start, folder: Path, progress: Progress) -> ChainResult:
    box, runs, direct = start.box, None, analysis.theory(analysis.coupling.point(start.fit))
    limit = SHEAR_LIMIT if analysis.data.lenses is None else LENS_LIMIT
    for attempt in range(1, ATTEMPTS + 1):
        spectra, space = _space(analysis, box, progress, runs)
        likelihood = analysis.likelihood(direct.with_spectra(spectra))
        fit = best_fit(space.misfit(likelihood), start.fit, space.sampled)
        chain, integrated = _sample(
            analysis, likelihood, space, fit, folder / f"{attempt}.hdf5", progress
        )
        posterior, wider = chain.posterior, pressed_edges(chain.posterior, box, analysis.priors)
        if wider and attempt < ATTEMPTS:
            box = box_around(box | wider, analysis.priors)
            continue
        error = (
            _emulator_error(likelihood, analysis.likelihood(direct), space, posterior, progress)
            if box
            else 0.0
        )
        if error < limit:
            break
        ranges = {name: np.quantile(posterior.samples[name], [0, 1]) for name in SHAPING}
        ranges = {
            name: ends + 0.1 * np.ptp(ends) * np.array([-1, 1]) for name, ends in ranges.items()
        }
        box = box_around(
            {name: (low, high) for name, (low, high) in ranges.items()}, analysis.priors
        )
        runs = REFINED_RUNS * (attempt + 1)

    peak = int(posterior.log_likelihood.argmax())
    fit = best_fit(
        space.misfit(likelihood),
        fit | {n: float(posterior.samples[n][peak]) for n in space.sampled},
        space.sampled,
    )
    samples = posterior.samples | analysis.coupling.values(posterior.samples)
    chain = replace(chain, posterior=replace(posterior, samples=samples))
    return ChainResult(chain, fit, integrated, error, limit, attempt, list(wider))


def _space(
    analysis: Analysis, box: Box, progress: Progress, runs: int | None = None
) -> tuple[Emulator | CambSpectra, Space]:
    if not box:  # One cosmology, which CAMB computes once.
        spectra = analysis.spectra
        return spectra, Space(
            analysis.fiducial, analysis.priors, box, spectra.amplitudes, lambda _: np.ones(1, bool)
        )
    emulator = emulator_for(analysis.spectra, box, analysis.fiducial, progress, runs=runs)
    return emulator, Space(
        analysis.fiducial, analysis.priors, box, emulator.amplitudes, emulator.covers
    )


def _sample(
    analysis: Analysis,
    likelihood: Likelihood,
    space: Space,
    fit: Mapping[str, float],
    checkpoint: Path,
    progress: Progress,
) -> tuple[Chain, list[str]]:
    settings = analysis.config.sampler
    linear = {n: p for n, p in space.priors.items() if family(n) in CALIBRATIONS and p.is_normal}
    if not settings.marginalise or len(linear) == len(space.priors):
        linear = {}
    likelihood, space = likelihood.integrating(linear, fit), space.without(linear)
    std = np.array([prior.std for prior in space.sampled.values()])
    relative = fisher_covariance(likelihood, fit, space.sampled) / np.outer(std, std)
    log_volume = np.linalg.slogdet(relative)[1] / 2 - len(std) / 2 - 3  # Roughly, where it ends.

    def report(live_volume: float, effective_share: float) -> None:
        done = 75 * min(live_volume / log_volume, 1) + 25 * min(effective_share, 1)
        progress("Sampling", int(done), 100)

    chain = sample(
        likelihood,
        space,
        live_points=settings.live_points,
        effective_samples=settings.effective_samples,
        seed=analysis.config.seed,
        checkpoint=checkpoint,
        progress=report,
    )
    return chain, list(linear)


def _emulator_error(
    likelihood: Likelihood,
    direct: Likelihood,
    space: Space,
    posterior: Posterior,
    progress: Progress,
) -> float:
    draws, errors = posterior.draw(CHECKED_DRAWS, np.random.default_rng(0)), []
    for index in range(CHECKED_DRAWS):
        point = space.fixed | {name: draws[name][index] for name in space.sampled}
        difference = likelihood.whitening @ (likelihood.predict(point) - direct.predict(point))[0]
        errors.append(difference @ difference)
        progress("Checking the emulator", index + 1, CHECKED_DRAWS)
    return float(np.percentile(errors, CHECKED_LEVEL))
