"""A model's fiducial values and priors, fitted to the data's bins and changed as the user asks.

A model lists parameters for DES's bins. Here they are cut or extended to the bins of the data,
given the priors that come with an n(z), and overridden by name. A name without a bin's number,
such as `m`, stands for that parameter in every bin.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Literal

import numpy as np

from phenoz.cosmology.inference.models import PER_LENS, PER_SOURCE, Model
from phenoz.cosmology.inference.nz_treatment import NzTreatment, shift_stretch_families
from phenoz.cosmology.inference.priors import GaussianCopula, Prior, family, possible_range
from phenoz.cosmology.theory.parameters import omega_neutrinos
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError, Problem, Problems, did_you_mean

#: The user's priors, by the name of a parameter or of its family.
PriorChanges = Mapping[str, Prior | Literal["fixed"]]

_AMPLITUDES = ("a_s", "s8", "sigma8")
_PER_BIN = {"source": PER_SOURCE, "lens": PER_LENS}


def fiducial_values(
    model: Model,
    data: TwoPoint,
    treatments: Sequence[NzTreatment],
    *,
    parameters: Mapping[str, float],
    nonlinear: str,
    problems: Problems,
) -> dict[str, float]:
    """Return a value for every parameter of the data's bins.

    Parameters
    ----------
    model
        Gives the values that nothing else does.
    data
        Its n(z) say how many bins there are.
    treatments
        Those of the sources and of the lenses. Their parameters take their priors' means.
    parameters
        The user's values, which come before all others. `sigma8` is turned into `s8`.
    nonlinear
        The model of nonlinear power. Only "hmcode" has `log_t_agn`.
    problems
        Is told of the values that are lacking. They are 1 meanwhile, so that checks can go on.

    Returns
    -------
    dict
        The values by name, with one of `a_s` and `s8`.

    Raises
    ------
    InputError
        If a name is unknown, or a value is impossible.
    """
    counts = [nz.n_bins if nz else 0 for nz in (data.sources, data.lenses)]
    per_bin = {
        f"{name}_{index + 1}": neutral
        for table, count in zip((PER_SOURCE, PER_LENS), counts, strict=True)
        for name, neutral in table.items()
        for index in range(count)
    }
    values = per_bin | {n: v for n, v in model.fiducial.items() if n in per_bin or family(n) == n}
    values |= {name: p.mean for each in treatments for name, p in each.prior.priors.items()}
    if nonlinear != "hmcode":
        del values["log_t_agn"]

    given = _keys_by_name(parameters, [*values, *_AMPLITUDES], "parameters")
    if len(amplitudes := set(given) & set(_AMPLITUDES)) > 1:
        raise InputError(f"give one of {' and '.join(sorted(amplitudes))}", key="parameters")
    values |= {name: parameters[key] for name, key in given.items()}
    if amplitudes - {"a_s"}:
        del values["a_s"]
    if sigma8 := values.pop("sigma8", None):
        values["s8"] = sigma8 * float(np.sqrt((values["omega_m"] or 0) / 0.3))
    if lacking := [name for name, value in values.items() if value is None]:
        message = f"{model.name} has no {', '.join(lacking)}, which the data's lenses need"
        problems.found.append(Problem(message, "parameters"))
    fiducial = {
        name: _possible(name, 1.0 if value is None else value, f"parameters.{name}")
        for name, value in values.items()
    }
    if fiducial["omega_m"] <= fiducial["omega_b"] + omega_neutrinos(fiducial)[0]:
        raise InputError(
            "omega_m includes baryons and neutrinos, and leaves no dark matter", key="parameters"
        )
    return fiducial


def fitted_priors(
    model: Model,
    fiducial: Mapping[str, float],
    layout: Layout,
    treatments: Sequence[NzTreatment],
    *,
    parameters: Collection[str],
    changes: PriorChanges,
    joint: GaussianCopula,
    calibrated: Collection[str],
) -> tuple[dict[str, float], dict[str, Prior], GaussianCopula]:
    """Return the priors of a fit.

    Parameters
    ----------
    model, treatments
        As for `fiducial_values`.
    fiducial
        What that returned.
    layout
        The points that are fitted. Parameters of bins that they do not use stay fixed.
    parameters
        The names under which the user gave fiducial values.
    changes, joint
        The user's independent priors, and joint one.
    calibrated
        Which of "source" and "lens" keep the model's calibrations as the centres of their priors.
        The others are centred on the fiducial values.

    Returns
    -------
    fiducial : dict
        The fiducial values, in which a calibration that has been fixed is at its prior's mean.
    priors : dict
        The prior of each parameter that varies.
    copula : GaussianCopula
        The correlations and shapes of those that have a joint prior.
    """
    priors = _usual_priors(model, fiducial, treatments, calibrated)
    given, fiducial = prior_keys(changes, fiducial), dict(fiducial)
    stated = _keys_by_name(parameters, [*fiducial, *_AMPLITUDES], "parameters")
    unmoved = [shift_stretch_families(t.kind) for t in treatments if t.method != "shift_stretch"]
    held = [name for name in fiducial if any(family(name) in families for families in unmoved)]
    if "s8" in given:
        del priors["a_s"]
    for name in dict.fromkeys([*given, *held]):
        usual = priors.pop(name, None)
        if name in given and isinstance(prior := changes[given[name]], Prior):
            priors[name] = _checked(name, prior, "priors")
        if name not in (*priors, *stated) and usual and usual.sigma and family(name) != name:
            fiducial[name] = float(usual.mean)  # Fixing a calibration does not undo it.
    priors |= _marginal_priors(joint, fiducial, given)

    used = _parameters_of_bins(layout, treatments)
    # A bin that the model does not know must not pass for one without errors.
    modelled = [name for name in fiducial if f"{family(name)}_1" in model.priors and name in used]
    if lacking := [name for name in modelled if name not in (*priors, *given, *held)]:
        raise InputError(
            f"{model.name} has none for {', '.join(lacking)}. Give one for each, or `fixed`.",
            key="priors",
        )
    has_sources = any(family(name) == "m" for name in used)
    used |= {n for n in priors if family(n) == n and (has_sources or not n.startswith("ia_"))}
    priors = {name: prior for name, prior in priors.items() if name in used}
    copula = GaussianCopula.joined([*(each.prior for each in treatments), joint])
    return fiducial, priors, copula.among({n: p for n, p in priors.items() if n not in given})


def prior_keys(changes: PriorChanges, fiducial: Mapping[str, float]) -> dict[str, str]:
    """Return the key of `changes` that sets each parameter of `fiducial`, or its amplitude."""
    if "sigma8" in changes:
        raise InputError("sigma8 is derived. Put the prior on s8 or a_s.", key="priors")
    given = _keys_by_name(changes, [*fiducial, "a_s", "s8"], "priors")
    if {"a_s", "s8"} <= set(given):
        raise InputError("give one of a_s and s8", key="priors")
    return given


def require_within_priors(fiducial: Mapping[str, float], priors: Mapping[str, Prior]) -> None:
    """Raise `InputError` if noiseless data would be made at `fiducial` values outside `priors`."""
    for name, prior in priors.items():
        if not prior.low <= fiducial[name] <= prior.high:
            raise InputError(
                f"its fiducial value, {fiducial[name]:g}, is outside its prior, "
                f"{prior}. Give a value inside.",
                key=f"parameters.{name}",
            )


def _usual_priors(
    model: Model,
    fiducial: Mapping[str, float],
    treatments: Sequence[NzTreatment],
    calibrated: Collection[str],
) -> dict[str, Prior]:
    """Return the priors of the model and the n(z). The model's shifts correct only its own n(z)."""
    priors = {name: prior for name, prior in model.priors.items() if name in (*fiducial, "a_s")}
    for treatment in treatments:
        neutral, families = _PER_BIN[treatment.kind], shift_stretch_families(treatment.kind)
        if treatment.nz is not None:
            moves = {n: p for n, p in priors.items() if family(n) in families}
            priors |= {n: replace(p, mean=neutral[family(n)] or 0.0) for n, p in moves.items()}
        priors |= treatment.prior.priors
        if treatment.kind not in calibrated:
            normal = [n for n, p in priors.items() if p.sigma is not None and family(n) in neutral]
            priors |= {name: replace(priors[name], mean=fiducial[name]) for name in normal}
    return priors


def _marginal_priors(
    joint: GaussianCopula, fiducial: Mapping[str, float], given: Mapping[str, str]
) -> dict[str, Prior]:
    """Return each parameter's part of the joint prior."""
    priors = {}
    for name in _keys_by_name(joint.priors, list(fiducial), "joint_prior"):
        if name in given:
            raise InputError(
                f"joint_prior sets {name} too. Remove one.", key=f"priors.{given[name]}"
            )
        marginal = Prior(*possible_range(name), joint.priors[name].mean, joint.priors[name].std)
        priors[name] = _checked(name, marginal, "joint_prior")
    return priors


def _parameters_of_bins(layout: Layout, treatments: Sequence[NzTreatment]) -> set[str]:
    """Return the parameters of the bins that the points need."""
    used = set()
    for treatment, bins in zip(treatments, layout.bins_in_use, strict=True):
        used |= {f"{name}_{index + 1}" for name in _PER_BIN[treatment.kind] for index in bins}
        used |= set(treatment.modes_moving(bins))
    return used


def _keys_by_name(given: Iterable[str], known: list[str], section: str) -> dict[str, str]:
    """Return the key that sets each parameter. A parameter's own name overrules its family's."""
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


def _checked(name: str, prior: Prior, section: str) -> Prior:
    key = f"{section}.{name}"
    if prior.sigma is not None:
        _possible(name, prior.mean, key)
    low, high = (_possible(name, limit, key) for limit in prior.reach)
    if low >= high:
        raise InputError("it allows no value. Give the lower limit first.", key=key)
    return prior


def _possible(name: str, value: float, key: str) -> float:
    low, high = possible_range(name)
    if not low <= value <= high:
        raise InputError(f"{value:g} is not from {low:g} to {high:g}", key=key)
    return value
