"""An analysis's fiducial values and priors: the model's, fitted to the data's bins and changed."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from phenoz.cosmology.inference.models import MODELS, PER_LENS, PER_SOURCE
from phenoz.cosmology.inference.priors import Prior
from phenoz.cosmology.theory.parameters import omega_neutrinos
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError, did_you_mean
from phenoz.pipeline.cosmo.config import CosmoConfig, NormalConfig, PriorConfig
from phenoz.pipeline.outputs.results import Results

AMPLITUDES = ("a_s", "s8", "sigma8")
#: Beyond these CAMB or the non-linear models fail, or the value is in another unit.
POSSIBLE = {
    "omega_m": (0.05, 1.0),
    "omega_b": (0.005, 0.15),
    "h": (0.3, 1.2),
    "n_s": (0.6, 1.4),
    "a_s": (1e-10, 3e-8),
    "s8": (0.1, 2.0),
    "m_nu": (0.0, 3.0),
    "w": (-3.0, -0.3),
    "log_t_agn": (6.5, 9.0),
    "source_stretch": (0.1, 10.0),
    "lens_stretch": (0.1, 10.0),
    "source_shift": (-0.5, 0.5),
    "lens_shift": (-0.5, 0.5),
}


def family(name: str) -> str:
    """Return a parameter's name without any bin number."""
    stem, _, number = name.rpartition("_")
    return stem if number.isdigit() else name


def fiducial_values(config: CosmoConfig, data: TwoPoint) -> dict[str, float]:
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
    if config.nonlinear != "hmcode":
        del values["log_t_agn"]

    given = _by_name(config.parameters, [*values, *AMPLITUDES], "parameters")
    if len(amplitudes := set(given) & set(AMPLITUDES)) > 1:
        raise InputError(f"parameters: give one of {' and '.join(sorted(amplitudes))}")
    values |= {name: config.parameters[key] for name, key in given.items()}
    if amplitudes - {"a_s"}:
        del values["a_s"]
    if sigma8 := values.pop("sigma8", None):
        values["s8"] = sigma8 * float(np.sqrt((values["omega_m"] or 0) / 0.3))
    known = {}
    for name, value in values.items():
        if value is None:
            raise InputError(
                f"parameters: {config.model} has no {name}, which the data's lenses need"
            )
        known[name] = _possible(name, value, f"parameters.{name}")
    if known["omega_m"] <= known["omega_b"] + omega_neutrinos(known)[0]:
        raise InputError(
            "parameters: omega_m includes baryons and neutrinos, and leaves no dark matter"
        )
    return known


def priors_for(
    config: CosmoConfig, fiducial: dict[str, float], layout: Layout, des: set[str]
) -> tuple[dict[str, float], dict[str, Prior]]:
    """Return the fiducial values of a fit, and the prior of each parameter that varies in it.

    DES's calibrations are the centres of the priors only for the samples in `des`.
    """
    model, noiseless = MODELS[config.model].priors, config.synthetic or config.task == "forecast"
    priors = {name: prior for name, prior in model.items() if name in (*fiducial, "a_s")}
    for sample, path, table in (
        ("source", config.sources, PER_SOURCE),
        ("lens", config.lenses, PER_LENS),
    ):
        if path is not None:
            priors |= _redshift_priors(sample, Path(path), priors)
        if noiseless or sample not in des:
            own = {n: p for n, p in priors.items() if p.sigma is not None and family(n) in table}
            priors |= {name: replace(prior, mean=fiducial[name]) for name, prior in own.items()}

    given, fiducial = named_priors(config, fiducial), dict(fiducial)
    stated = _by_name(config.parameters, [*fiducial, *AMPLITUDES], "parameters")
    if "s8" in given:
        del priors["a_s"]
    for name, key in given.items():
        usual = priors.pop(name, None)
        priors |= _configured(name, config.priors[key])
        if name not in (*priors, *stated) and usual and usual.sigma and family(name) != name:
            fiducial[name] = float(usual.mean)  # Fixing a calibration does not undo it.

    used = {
        f"{name}_{index + 1}"
        for table, bins in zip((PER_SOURCE, PER_LENS), layout.bins_in_use, strict=True)
        for name in table
        for index in bins
    }
    for name in fiducial:
        # A bin that the model does not know must not pass for one without errors.
        modelled = f"{family(name)}_1" in model
        if modelled and name in used and name not in priors and name not in given:
            raise InputError(f"priors: {config.model} has none for {name}. Give one, or `fixed`.")
    has_sources = any(family(name) == "m" for name in used)
    used |= {n for n in priors if family(n) == n and (has_sources or not n.startswith("ia_"))}
    return fiducial, {name: prior for name, prior in priors.items() if name in used}


def named_priors(config: CosmoConfig, fiducial: dict[str, float]) -> dict[str, str]:
    """Return the key of `priors` that sets each parameter."""
    if "sigma8" in config.priors:
        raise InputError("priors: sigma8 is derived. Put the prior on s8 or a_s.")
    given = _by_name(config.priors, [*fiducial, "a_s", "s8"], "priors")
    if {"a_s", "s8"} <= set(given):
        raise InputError("priors: give one of a_s and s8")
    return given


def centred_on(
    fiducial: dict[str, float], priors: dict[str, Prior], *, forecast: bool
) -> dict[str, Prior]:
    """Refuse noiseless data made outside the priors. A forecast uses only the priors' widths."""
    for name, prior in priors.items():
        if not prior.low <= fiducial[name] <= prior.high:
            raise InputError(
                f"parameters.{name}: its fiducial value, {fiducial[name]:g}, is outside its prior, "
                f"{prior}. Give a value inside."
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
            raise InputError(f'{section}: "{key}" is not a parameter of these data.{hint}')
        keys |= dict.fromkeys(names, key)
    return keys


def _possible(name: str, value: float, key: str) -> float:
    low, high = POSSIBLE.get(family(name), (-np.inf, np.inf))
    if not low <= value <= high:
        raise InputError(f"{key}: {value:g} is not from {low:g} to {high:g}")
    return value


def _configured(name: str, settings: PriorConfig) -> dict[str, Prior]:
    key = f"priors.{name}"
    if isinstance(settings, NormalConfig):
        low, high = settings.limits or POSSIBLE.get(family(name), (-np.inf, np.inf))
        prior = Prior(low, high, _possible(name, settings.mean, key), settings.sigma)
    elif settings == "fixed":
        return {}
    else:
        prior = Prior(settings[0], settings[1])
    low, high = (_possible(name, limit, key) for limit in prior.reach)
    if low >= high:
        raise InputError(f"{key}: it allows no value. Give the lower limit first.")
    return {name: prior}


def _redshift_priors(sample: str, path: Path, priors: dict[str, Prior]) -> dict[str, Prior]:
    """The model's shifts and stretches correct its own n(z), so another gets its own or none."""
    shift, stretch = f"{sample}_shift", f"{sample}_stretch"
    found = {
        name: replace(prior, mean=float(family(name) == stretch))
        for name, prior in priors.items()
        if family(name) in (shift, stretch)
    }
    run = path if path.is_dir() else path.parent if path.name == "nz.fits" else None
    if run is not None and (run / "summary.json").exists():
        for number, entry in enumerate(Results.open(run).summary["bins"], start=1):
            if entry.get("mean_z_err"):
                found[f"{shift}_{number}"] = Prior(sigma=entry["mean_z_err"])
                found[f"{stretch}_{number}"] = Prior(
                    0.1, 10, 1, entry["sigma68_err"] / entry["sigma68"] or 1e-6
                )
    return found
