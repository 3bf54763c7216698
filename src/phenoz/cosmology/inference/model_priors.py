"""A model's fiducial values and priors, fitted to the data's bins and changed as the user asks.

Here a model's parameters are cut or extended to the bins of the data, given the priors that come
with an n(z), and overridden by name. A name without a bin's number, such as `m`, stands for that
parameter in every bin.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.cosmology.inference.models import Model, PriorChanges
from phenoz.cosmology.inference.nz_treatment import NzTreatment, shift_stretch_families
from phenoz.cosmology.inference.priors import GaussianCopula, Prior, family, possible_range
from phenoz.cosmology.theory.alignments import DEFAULT_PIVOT
from phenoz.cosmology.theory.parameters import omega_neutrinos
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.errors import InputError, Problem, Problems, did_you_mean

T = TypeVar("T")

#: Parameters that each bin has, by sample, with their values where a model gives none.
PER_SOURCE: dict[str, float | None] = {"m": 0.0, "source_shift": 0.0, "source_stretch": 1.0}
PER_LENS: dict[str, float | None] = {
    "bias": None,
    "magnification": 0.0,
    "lens_shift": 0.0,
    "lens_stretch": 1.0,
}
#: The other parameters: those that every model gives, those with defaults, and those without.
REQUIRED = ("omega_m", "omega_b", "h", "n_s", "m_nu")
DEFAULTS = {"w": -1.0, "wa": 0.0, "log_t_agn": 7.8, "ia_z0": DEFAULT_PIVOT} | {
    f"ia_{name}": 0.0 for name in ("a1", "a2", "eta1", "eta2", "b_ta", "beta", "eta_high")
}
_AMPLITUDES = ("a_s", "s8", "sigma8")
_OPTIONAL = (*_AMPLITUDES, "ia_mag_limit")
#: Physical densities, which may take the prior of the parameter that is sampled in their place.
PHYSICAL = {"omega_b_h2": "omega_b", "omega_c_h2": "omega_m"}
#: Each of these groups takes one value, and one prior.
_ALTERNATIVES = (_AMPLITUDES, *PHYSICAL.items())
_PER_BIN = {"source": PER_SOURCE, "lens": PER_LENS}


def require_sound(model: Model) -> None:
    """Raise `InputError` for each name, value or prior of `model` that is lacking or impossible."""
    problems, families = Problems(), [*PER_SOURCE, *PER_LENS]
    known = [*REQUIRED, *DEFAULTS, *_OPTIONAL, *families]
    for name in (*REQUIRED, "a_s", *(model.priors.keys() & {"ia_mag_limit"})):
        if not is_overruled(name, model.fiducial):
            problems.found.append(Problem("give its value", f"parameters.{name}"))
    for section, given, names in (
        ("parameters", model.fiducial, known),
        ("priors", model.priors, [*known, *PHYSICAL]),
    ):
        with problems.collecting():
            _keys_by_name(given, [*names, *(n for n in given if family(n) in families)], section)
    with problems.collecting():
        _require_priors_allowed(model.priors)
    for name, value in model.fiducial.items():
        with problems.collecting():
            _possible(name, value, f"parameters.{name}")
    for name, prior in model.priors.items():
        with problems.collecting():
            if isinstance(prior, Prior):
                _checked(name, prior, "priors")
    problems.raise_any()


def is_overruled(name: str, changes: Collection[str]) -> bool:
    """Say whether `changes` names a parameter, its family, or another that stands for it."""
    others = [other for group in _ALTERNATIVES if name in group for other in group]
    return any(key in changes for key in (name, family(name), *others))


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
    values = per_bin | DEFAULTS
    values |= _by_name(model.fiducial, [*values, *REQUIRED, *_OPTIONAL])
    values |= {name: p.mean for each in treatments for name, p in each.prior.priors.items()}
    if nonlinear != "hmcode":
        del values["log_t_agn"]

    given = _keys_by_name(parameters, [*values, *_OPTIONAL], "parameters")
    values = {n: v for n, v in values.items() if n in given or not is_overruled(n, given)}
    values |= {name: parameters[key] for name, key in given.items()}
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
    stated = _keys_by_name(parameters, [*fiducial, *_OPTIONAL], "parameters")
    unmoved = [shift_stretch_families(t.kind) for t in treatments if t.method != "shift_stretch"]
    held = [name for name in fiducial if any(family(name) in families for families in unmoved)]
    priors = {n: p for n, p in priors.items() if n in given or not is_overruled(n, given)}
    for name in dict.fromkeys([*given, *held]):
        usual = priors.pop(name, None)
        if name in given and isinstance(prior := changes[given[name]], Prior):
            priors[name] = _checked(name, prior, "priors")
        if name not in (*priors, *stated) and usual and usual.sigma and family(name) != name:
            fiducial[name] = float(usual.mean)  # Fixing a calibration does not undo it.
    _keys_by_name(joint.priors, list(fiducial), "joint_prior")
    priors |= marginal_priors(joint, given)

    used = _parameters_of_bins(layout, treatments)
    # A bin that the model does not know must not pass for one without errors.
    modelled = [name for name in fiducial if f"{family(name)}_1" in model.priors and name in used]
    settled = (*priors, *given, *held, *_by_name(model.priors, fiducial))
    if lacking := [name for name in modelled if name not in settled]:
        raise InputError(
            f"{model.name} has none for {', '.join(lacking)}. Give one for each, or `fixed`.",
            key="priors",
        )
    has_sources = any(family(name) == "m" for name in used)
    used |= {n for n in priors if family(n) == n and (has_sources or not n.startswith("ia_"))}
    priors = {name: prior for name, prior in priors.items() if name in used}
    copula = GaussianCopula.joined([model.copula, *(each.prior for each in treatments), joint])
    return fiducial, priors, copula.among({n: p for n, p in priors.items() if n not in given})


def prior_keys(changes: PriorChanges, fiducial: Mapping[str, float]) -> dict[str, str]:
    """Return the key of `changes` that sets each parameter of `fiducial`, or its amplitude."""
    _require_priors_allowed(changes)
    return _keys_by_name(changes, [*fiducial, "a_s", "s8", *PHYSICAL], "priors")


def sampled_priors(
    priors: Mapping[str, Prior], fiducial: Mapping[str, float]
) -> tuple[dict[str, Prior], dict[str, Prior]]:
    """Replace any priors on Omega_b h² and Omega_c h² with flat ones that hold all they allow.

    Parameters
    ----------
    priors, fiducial
        The prior of each parameter that varies, and the values of the rest.

    Returns
    -------
    sampled, physical : dict
        The priors with `omega_b` and `omega_m` in the place of those two, and the two themselves.
    """
    sampled = {PHYSICAL.get(name, name): prior for name, prior in priors.items()}

    def ends(name: str) -> FloatArray:
        return np.array(sampled[name].reach if name in sampled else 2 * [fiducial[name]])

    h = ends("h")[::-1]
    if "omega_b_h2" in priors:
        sampled["omega_b"] = _flat("omega_b", ends("omega_b") / h**2)
    if "omega_c_h2" in priors:
        others = ends("omega_b") + omega_neutrinos({"m_nu": ends("m_nu"), "h": h})
        sampled["omega_m"] = _flat("omega_m", ends("omega_m") / h**2 + others)
    return sampled, {name: prior for name, prior in priors.items() if name in PHYSICAL}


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
    """Return the priors of the model and the n(z). A survey's shifts correct only its own n(z)."""
    named = _by_name(model.priors, [*fiducial, "a_s", "s8", *PHYSICAL])
    priors = {name: prior for name, prior in named.items() if isinstance(prior, Prior)}
    for treatment in treatments:
        neutral, families = _PER_BIN[treatment.kind], shift_stretch_families(treatment.kind)
        if treatment.nz is not None and model.published_for is not None:
            moves = {n: p for n, p in priors.items() if family(n) in families}
            priors |= {n: replace(p, mean=neutral[family(n)] or 0.0) for n, p in moves.items()}
        priors |= treatment.prior.priors
        if treatment.kind not in calibrated:
            normal = [n for n, p in priors.items() if p.sigma is not None and family(n) in neutral]
            priors |= {name: replace(priors[name], mean=fiducial[name]) for name in normal}
    return priors


def marginal_priors(joint: GaussianCopula, given: Mapping[str, str]) -> dict[str, Prior]:
    """Return each parameter's part of a `joint` prior. `given` has the keys of those set apart."""
    priors = {}
    for name in joint.priors:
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


def _by_name(given: Mapping[str, T], known: Collection[str]) -> dict[str, T]:
    """Return what is `given` for the `known` parameters, by their own names or their families'."""
    return {
        name: value
        for key, value in given.items()
        for name in known
        if key == (name if name in given else family(name))
    }


def _keys_by_name(given: Iterable[str], known: list[str], section: str) -> dict[str, str]:
    """Return the key that sets each parameter. A parameter's own name overrules its family's."""
    keys: dict[str, str] = {}
    for key in sorted(given, key=lambda key: key in known):
        names = [name for name in known if key in (name, family(name))]
        if not names:
            hint = (
                " It needs nonlinear: hmcode." if key == "log_t_agn" else did_you_mean(key, known)
            )
            raise InputError(f'"{key}" is not a parameter here.{hint}', key=section)
        keys |= dict.fromkeys(names, key)
    for group in _ALTERNATIVES:
        if len(both := [name for name in group if name in keys]) > 1:
            raise InputError(f"give one of {' and '.join(both)}", key=section)
    return keys


def _require_priors_allowed(priors: PriorChanges) -> None:
    if "sigma8" in priors:
        raise InputError("sigma8 is derived. Put the prior on s8 or a_s.", key="priors")
    for name, sampled in PHYSICAL.items():
        if priors.get(name) == "fixed":
            raise InputError(f"it cannot be fixed. Fix {sampled}.", key=f"priors.{name}")


def _flat(name: str, ends: FloatArray) -> Prior:
    return Prior(*np.clip(ends, *possible_range(name)).tolist())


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
