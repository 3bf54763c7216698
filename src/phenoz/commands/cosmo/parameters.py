"""An analysis's fiducial values and priors: the model's, fitted to the data's bins and changed."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenoz.commands.cosmo.data import NzTreatment
from phenoz.config.cosmo import CosmoConfig, JointPriorConfig, NormalConfig, PriorConfig
from phenoz.config.loading import read_yaml, validate
from phenoz.cosmology.inference.models import MODELS, PER_LENS, PER_SOURCE
from phenoz.cosmology.inference.priors import CALIBRATIONS, POSSIBLE, GaussianCopula, Prior, family
from phenoz.cosmology.theory.parameters import omega_neutrinos
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean

AMPLITUDES = ("a_s", "s8", "sigma8")
PER_BIN = {"source": PER_SOURCE, "lens": PER_LENS}


def fiducial_values(
    config: CosmoConfig, data: TwoPoint, samples: Sequence[NzTreatment]
) -> dict[str, float]:
    """Return a value for every parameter of the data's bins."""
    counts = [nz.n_bins if nz else 0 for nz in (data.sources, data.lenses)]
    per_bin = {
        f"{name}_{number + 1}": neutral
        for table, count in zip((PER_SOURCE, PER_LENS), counts, strict=True)
        for name, neutral in table.items()
        for number in range(count)
    }
    model = MODELS[config.model].fiducial
    values = per_bin | {n: v for n, v in model.items() if n in per_bin or family(n) == n}
    values |= {name: p.mean for sample in samples for name, p in sample.prior.priors.items()}
    if config.nonlinear != "hmcode":
        del values["log_t_agn"]

    given = _by_name(config.parameters, [*values, *AMPLITUDES], "parameters")
    if len(amplitudes := set(given) & set(AMPLITUDES)) > 1:
        raise InputError(f"give one of {' and '.join(sorted(amplitudes))}", key="parameters")
    values |= {name: config.parameters[key] for name, key in given.items()}
    if amplitudes - {"a_s"}:
        del values["a_s"]
    if sigma8 := values.pop("sigma8", None):
        values["s8"] = sigma8 * float(np.sqrt((values["omega_m"] or 0) / 0.3))
    known = {}
    for name, value in values.items():
        if value is None:
            raise InputError(
                f"{config.model} has no {name}, which the data's lenses need", key="parameters"
            )
        known[name] = _possible(name, value, f"parameters.{name}")
    if known["omega_m"] <= known["omega_b"] + omega_neutrinos(known)[0]:
        raise InputError(
            "omega_m includes baryons and neutrinos, and leaves no dark matter", key="parameters"
        )
    return known


def priors_for(
    config: CosmoConfig,
    fiducial: dict[str, float],
    layout: Layout,
    des: set[str],
    samples: Sequence[NzTreatment],
    joint: GaussianCopula,
) -> tuple[dict[str, float], dict[str, Prior], GaussianCopula]:
    """Return a fit's fiducial values, the prior of each parameter that varies, and their coupling.

    DES's calibrations are the centres of the priors only for the samples in `des`.
    """
    priors = _usual_priors(config, fiducial, des, samples)
    given, fiducial = named_priors(config, fiducial), dict(fiducial)
    stated = _by_name(config.parameters, [*fiducial, *AMPLITUDES], "parameters")
    unmoved = {move for each in samples if each.method != "shift_stretch" for move in each.moves}
    held = [name for name in fiducial if family(name) in unmoved]
    if "s8" in given:
        del priors["a_s"]
    for name in dict.fromkeys([*given, *held]):
        usual = priors.pop(name, None)
        priors |= _configured(name, config.priors[given[name]]) if name in given else {}
        if name not in (*priors, *stated) and usual and usual.sigma and family(name) != name:
            fiducial[name] = float(usual.mean)  # Fixing a calibration does not undo it.
    priors |= _joint_priors(joint, fiducial, given)

    used = _in_use(layout, samples)
    for name in fiducial:
        # A bin that the model does not know must not pass for one without errors.
        modelled = f"{family(name)}_1" in MODELS[config.model].priors
        if modelled and name in used and name not in (*priors, *given, *held):
            raise InputError(
                f"{config.model} has none for {name}. Give one, or `fixed`.", key="priors"
            )
    has_sources = any(family(name) == "m" for name in used)
    used |= {n for n in priors if family(n) == n and (has_sources or not n.startswith("ia_"))}
    priors = {name: prior for name, prior in priors.items() if name in used}
    coupling = GaussianCopula.joined([*(sample.prior for sample in samples), joint])
    return fiducial, priors, coupling.among({n: p for n, p in priors.items() if n not in given})


def _usual_priors(
    config: CosmoConfig, fiducial: dict[str, float], des: set[str], samples: Sequence[NzTreatment]
) -> dict[str, Prior]:
    """Return the model's priors and the runs'. The model's shifts correct only its own n(z)."""
    model, noiseless = MODELS[config.model].priors, config.synthetic or config.task == "forecast"
    priors = {name: prior for name, prior in model.items() if name in (*fiducial, "a_s")}
    for sample in samples:
        table = PER_BIN[sample.kind]
        if sample.nz is not None:
            moves = {n: p for n, p in priors.items() if family(n) in sample.moves}
            priors |= {n: replace(p, mean=table[family(n)] or 0.0) for n, p in moves.items()}
        priors |= sample.prior.priors
        if noiseless or sample.kind not in des:
            own = {n: p for n, p in priors.items() if p.sigma is not None and family(n) in table}
            priors |= {name: replace(prior, mean=fiducial[name]) for name, prior in own.items()}
    return priors


def _joint_priors(
    joint: GaussianCopula, fiducial: dict[str, float], given: Mapping[str, str]
) -> dict[str, Prior]:
    """Return each parameter's part of the joint prior."""
    priors: dict[str, Prior] = {}
    for name in _by_name(joint.priors, list(fiducial), "joint_prior"):
        if name in given:
            raise InputError(f"priors.{given[name]}: joint_prior sets {name} too. Remove one.")
        own = joint.priors[name]
        priors |= _configured(name, NormalConfig(mean=own.mean, sigma=own.std), "joint_prior")
    return priors


def _in_use(layout: Layout, samples: Sequence[NzTreatment]) -> set[str]:
    """Return the parameters of the bins that the points need."""
    used = set()
    for sample, bins in zip(samples, layout.bins_in_use, strict=True):
        used |= {f"{name}_{index + 1}" for name in PER_BIN[sample.kind] for index in bins}
        used |= set(sample.modes_moving(bins))
    return used


def named_priors(config: CosmoConfig, fiducial: dict[str, float]) -> dict[str, str]:
    """Return the key of `priors` that sets each parameter."""
    if "sigma8" in config.priors:
        raise InputError("sigma8 is derived. Put the prior on s8 or a_s.", key="priors")
    given = _by_name(config.priors, [*fiducial, "a_s", "s8"], "priors")
    if {"a_s", "s8"} <= set(given):
        raise InputError("give one of a_s and s8", key="priors")
    return given


def centred_on(
    fiducial: dict[str, float], priors: dict[str, Prior], *, forecast: bool
) -> dict[str, Prior]:
    """Refuse noiseless data made outside the priors. A forecast uses only the priors' widths."""
    for name, prior in priors.items():
        if not prior.low <= fiducial[name] <= prior.high:
            raise InputError(
                f"its fiducial value, {fiducial[name]:g}, is outside its prior, "
                f"{prior}. Give a value inside.",
                key=f"parameters.{name}",
            )
    normal = {n: replace(p, mean=fiducial[n]) for n, p in priors.items() if forecast and p.sigma}
    return priors | normal


def _by_name(given: Iterable[str], known: list[str], section: str) -> dict[str, str]:
    """Return the key that sets each parameter. A family's name, such as `m`, sets every bin's."""
    keys: dict[str, str] = {}
    for key in sorted(given, key=lambda key: key in known):
        names = [name for name in known if key in (name, family(name))]
        if not names:
            hint = (
                " It needs nonlinear: hmcode." if key == "log_t_agn" else did_you_mean(key, known)
            )
            raise InputError(f'"{key}" is not a parameter of these data.{hint}', key=section)
        keys |= dict.fromkeys(names, key)
    return keys


def _possible(name: str, value: float, key: str) -> float:
    low, high = POSSIBLE.get(family(name), (-np.inf, np.inf))
    if not low <= value <= high:
        raise InputError(f"{value:g} is not from {low:g} to {high:g}", key=key)
    return value


def _configured(name: str, settings: PriorConfig, section: str = "priors") -> dict[str, Prior]:
    key = f"{section}.{name}"
    if isinstance(settings, NormalConfig):
        low, high = settings.limits or POSSIBLE.get(family(name), (-np.inf, np.inf))
        prior = Prior(low, high, _possible(name, settings.mean, key), settings.sigma)
    elif settings == "fixed":
        return {}
    else:
        prior = Prior(settings[0], settings[1])
    low, high = (_possible(name, limit, key) for limit in prior.reach)
    if low >= high:
        raise InputError("it allows no value. Give the lower limit first.", key=key)
    return {name: prior}


#: How far a correlation matrix that was rounded for print may be from a true one.
ROUNDING = 1e-3


def joint_prior(config: CosmoConfig) -> GaussianCopula:
    """Return the configured joint prior, which is empty if there is none."""
    settings, where = config.joint_prior, "joint_prior"
    if settings is None:
        return GaussianCopula()
    if isinstance(settings, str):
        where = f"joint_prior: {settings}"
        try:
            settings = validate(JointPriorConfig, read_yaml(Path(settings)), Path())
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    names = [name.lower() for name in settings.names]
    for name in names:
        if family(name) not in CALIBRATIONS or family(name) == name or names.count(name) > 1:
            raise InputError(
                f'{where}: "{name}" does not belong. Name, once each and with their numbers, '
                f"any of {', '.join(CALIBRATIONS)}."
            )
    mean = np.array(settings.mean or [float(family(n).endswith("stretch")) for n in names])
    prior = GaussianCopula.normal(names, mean, np.array(settings.covariance))
    correlation = prior.correlation
    if np.abs(correlation - correlation.T).max() > ROUNDING:
        raise InputError(f"{where}: the covariance is not symmetric. Give both of its halves.")
    if np.linalg.eigvalsh(correlation)[0] < -ROUNDING:
        raise InputError(
            f"{where}: the covariance has a negative eigenvalue. Check that it holds variances "
            "and covariances, in the order of the names."
        )
    return prior
