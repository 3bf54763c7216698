"""Cosmological models in YAML: their schema, those in the package, and reading one.

A model has the keys by which a configuration of ``phenoz cosmo`` changes one, so their types are
here too.
"""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import numpy as np
from pydantic import BeforeValidator, Discriminator, Field, FiniteFloat, Tag, model_validator

from phenoz.config.loading import YAML_SUFFIXES, read_yaml, validate
from phenoz.config.types import Interval, by_kind
from phenoz.cosmology.inference import GaussianCopula, Model, Prior, joint_calibration_prior
from phenoz.cosmology.inference.model_priors import is_overruled, marginal_priors, require_sound
from phenoz.cosmology.inference.models import AngleCut, Pair, named_pair
from phenoz.cosmology.inference.priors import CALIBRATIONS, family, possible_range
from phenoz.errors import InputError, blaming, did_you_mean
from phenoz.settings import Settings

PACKAGED = Path(__file__).parent / "presets/models"
MAX_JOINT = 200

T = TypeVar("T")
Statistic = Literal["xip", "xim", "gammat", "wtheta", "cl_shear", "cl_galaxy_shear", "cl_galaxy"]
Nonlinear = Literal["halofit", "hmcode"]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
LowerKeys = BeforeValidator(
    lambda given: (
        {str(k).lower(): v for k, v in given.items()} if isinstance(given, Mapping) else given
    )
)
#: The smallest scale kept, or the smallest and the largest.
AngleConfig = Annotated[
    Annotated[float, Field(ge=0), Tag("[scalar]")] | Annotated[Interval, Tag("[list]")],
    Discriminator(by_kind),
]
CutConfig = Annotated[
    Annotated[float, Field(ge=0), Tag("[scalar]")]
    | Annotated[Interval, Tag("[list]")]
    | Annotated[dict[str, AngleConfig], Tag("[mapping]")],
    Discriminator(by_kind),
]


class NormalConfig(Settings):
    """A normal prior."""

    mean: FiniteFloat = Field(description="The peak of one parameter's normal prior.")
    sigma: Positive = Field(description="Its width.")
    limits: Interval | None = Field(default=None, description="Where it is cut off.")


PriorConfig = Annotated[
    Annotated[tuple[FiniteFloat, FiniteFloat], Tag("[list]")]
    | Annotated[NormalConfig, Tag("[mapping]")]
    | Annotated[Literal["fixed"], Tag("[scalar]")],
    Discriminator(by_kind),
]
StatisticsConfig = Annotated[
    list[Literal[Statistic, "shear", "2x2pt", "3x2pt"]],
    Field(min_length=1),
    BeforeValidator(lambda given: [given.lower()] if isinstance(given, str) else given),
]
ParametersConfig = Annotated[dict[str, FiniteFloat], LowerKeys]
PriorsConfig = Annotated[dict[str, PriorConfig], LowerKeys]
CutsConfig = Annotated[dict[Statistic, CutConfig], LowerKeys]


class JointPriorConfig(Settings):
    """A joint normal prior."""

    names: list[str] = Field(
        min_length=1,
        max_length=MAX_JOINT,
        description="Its parameters: shear calibrations, modes, shifts, stretches, magnifications.",
    )
    mean: list[FiniteFloat] | None = Field(
        default=None, description="Its peak. By default 0, and 1 for a stretch."
    )
    covariance: list[list[FiniteFloat]] = Field(
        description="A row for each name. A mode's sign and order belong to its run, so compute "
        "its covariances from that run's `Results.modes.amplitudes`."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.names)
        if self.mean is not None and len(self.mean) != count:
            raise ValueError(f"give a mean for each of the {count} names")
        if [len(row) for row in self.covariance] != [count] * count:
            raise ValueError(f"{count} names need a covariance of {count} rows of {count} numbers")
        if min(row[index] for index, row in enumerate(self.covariance)) <= 0:
            raise ValueError("each variance must be positive. Fix a parameter under priors:")
        return self

    def copula(self) -> GaussianCopula:
        """Return the prior, or raise `InputError` if it is not one of calibrations."""
        names = [name.lower() for name in self.names]
        mean = None if self.mean is None else np.array(self.mean)
        return joint_calibration_prior(names, np.array(self.covariance), mean)


class ModelConfig(Settings):
    """The keys of `model`, given in place or in a file whose name ends in `.yaml`."""

    base: str | None = Field(
        default=None,
        description="One of phenoz's models, which the other keys change. Without it, "
        "`parameters` must give `omega_m`, `omega_b`, `h`, `n_s`, `m_nu` and one of `a_s`, `s8` "
        "and `sigma8`.",
    )
    statistics: StatisticsConfig | None = Field(
        default=None, description="The statistics to fit, as for `phenoz cosmo`."
    )
    parameters: ParametersConfig = Field(
        default={},
        description="Fiducial values. Unless they are given, `w` is −1 and there are no intrinsic "
        "alignments.",
    )
    priors: PriorsConfig = Field(
        default={},
        description="As for `phenoz cosmo`. Only a parameter that has a prior varies. `m` sets "
        "every bin's prior, and `m_1` overrules it for the first. `omega_b_h2` may stand for "
        "`omega_b`, and `omega_c_h2` for `omega_m`; a forecast then takes the whole range that "
        "these allow.",
    )
    joint_prior: JointPriorConfig | None = Field(
        default=None, description="As for `phenoz cosmo`, but written in place."
    )
    cuts: CutsConfig = Field(
        default={},
        description="As for `phenoz cosmo`. If there are any cuts, every statistic that is fitted "
        "needs one: 0 keeps every point, and `.inf` leaves a pair of bins out.",
    )
    nonlinear: Nonlinear = Field(
        default="halofit", description="`halofit`, or `hmcode` for HMcode-2020."
    )
    published_for: dict[Literal["source", "lens"], list[Positive]] | None = Field(
        default=None,
        description="The mean redshifts of the survey's bins, under `source` and `lens`. The "
        "priors on calibrations keep their published centres only for data whose bins have these "
        "means.",
    )
    covariance_mocks: int | None = Field(
        default=None,
        gt=3,
        description="The number of mocks behind a covariance that is read from a file. The "
        "covariance is then divided by Hartlap's factor for the points that are kept.",
    )
    source_file: str | None = Field(
        default=None,
        description="The n(z) for data that have none, as a file in the data's folder.",
    )
    psf_files: tuple[str, str] | None = Field(
        default=None,
        description="Two files in the data's folder: the correlations of the PSF's moments, and "
        "the prior on their amplitudes. The mean of these terms is subtracted from ξ+, and their "
        "covariance is added to the data's. `null` removes the files of a `base`.",
    )


def load_model(model: str | PathLike[str] | Mapping[str, Any] | None = None) -> Model:
    """Read a cosmological model.

    | Name | Statistics | Alignments | Nonlinear power | Priors and cuts |
    |---|---|---|---|---|
    | `default` | All in the data | NLA | Halofit | No cuts, and any number of bins |
    | `des-y3-shear` | Shear | TATT | Halofit | Campos et al. (2024), Table 5 |
    | `des-y3-maglim` | 3x2pt | TATT | Halofit | The same, and Porredon et al. (2022) |
    | `des-y6-3x2pt` | 3x2pt | TATT | Halofit | Giannini et al. (2025), Table 2 |
    | `kids-1000` | Shear | NLA | HMcode | Asgari et al. (2021) |
    | `hsc-y3` | Shear | TATT | HMcode | Li et al. (2023) |

    Each is a YAML file in ``phenoz/config/presets/models/``, whose comments give its sources and
    say where it departs from them. `default` has DES Y3's cosmological priors, with ±0.01 on m,
    ±0.02 on source shifts, ±0.01 on lens shifts and ±0.05 on lens stretches.

    `kids-1000` and `hsc-y3` work on the published files as they are. HSC's ``hsc_y3_real.fits`` has
    no n(z), so `hsc-y3` reads three more files from the same folder:

    - ``desi_clustering_nz.npz`` holds the n(z), as the arrays ``z`` and ``1/nz_mean_mu`` to
      ``4/nz_mean_mu``. If ``sources`` names another n(z), its shifts need their own priors.
    - ``psf_systematics.npz`` holds the correlations of the PSF's moments. It is CosmoSIS's
      ``systematics.npz``.
    - ``psf_prior.npz`` holds the prior on their four amplitudes. It is CosmoSIS's
      ``coorT_cat0.npz``.

    HSC's covariance comes from 1,404 mocks, so it is divided by Hartlap's factor before the PSF's
    terms are added. Neither correction is made again to a file that phenoz wrote.

    Parameters
    ----------
    model
        The name of one in the package, such as "kids-1000"; the path of a YAML file; or a mapping
        with the same keys. By default, one with no scale cuts, for any number of bins.

    Returns
    -------
    Model
        What `phenoz.cosmology.inference.build_analysis` takes.

    Raises
    ------
    InputError
        If the name is unknown, or a key or a number is missing or impossible. It names each.
    """
    with blaming("model"):
        if isinstance(model, Mapping):
            return model_of(validate(ModelConfig, model, Path()), "custom")
        if model is None or Path(model).suffix not in YAML_SUFFIXES:
            return _packaged(str(model or "default"))
        return _read(Path(model), Path(model).name)


def model_of(settings: ModelConfig, name: str) -> Model:
    """Return the model that `settings` describe, which messages call `name`."""
    with blaming("base"):
        base = _packaged(settings.base) if settings.base else Model(name, (), {}, {}, {})
    with blaming("joint_prior"):
        joint = settings.joint_prior.copula() if settings.joint_prior else GaussianCopula()
    priors = priors_of(settings.priors)
    priors |= marginal_priors(joint, {key: key for key in priors})
    fiducial = dict(settings.parameters)
    if settings.published_for is None:  # A base may centre these priors on the fiducial values.
        normal = {n: p.mean for n, p in priors.items() if isinstance(p, Prior) and p.sigma}
        fiducial = _over({n: v for n, v in normal.items() if family(n) in CALIBRATIONS}, fiducial)
    inherited = {n: p for n, p in base.copula.priors.items() if not is_overruled(n, priors)}
    as_given = {"nonlinear", "published_for", "covariance_mocks", "source_file", "psf_files"}
    model = replace(
        base,
        name=name,
        statistics=tuple(settings.statistics or base.statistics),
        cuts=_cuts_over(base.cuts, settings.cuts),
        fiducial=_over(base.fiducial, fiducial),
        priors=_over(base.priors, priors),
        copula=GaussianCopula.joined([base.copula.among(inherited), joint]),
        **{key: getattr(settings, key) for key in as_given & settings.model_fields_set},
    )
    require_sound(model)
    if model.nonlinear != "hmcode" and "log_t_agn" in priors:
        raise InputError("it needs nonlinear: hmcode", key="priors.log_t_agn")
    return model


def priors_of(settings: Mapping[str, PriorConfig]) -> dict[str, Prior | Literal["fixed"]]:
    """Return the priors that the `settings` under a key ``priors`` stand for."""
    return {name: _prior(name, each) for name, each in settings.items()}


def _prior(name: str, settings: PriorConfig) -> Prior | Literal["fixed"]:
    if isinstance(settings, NormalConfig):
        low, high = settings.limits or possible_range(name)
        return Prior(low, high, settings.mean, settings.sigma)
    return settings if isinstance(settings, str) else Prior(*settings)


def _over(base: Mapping[str, T], changes: Mapping[str, T]) -> dict[str, T]:
    return {n: value for n, value in base.items() if not is_overruled(n, changes)} | dict(changes)


def _cuts_over(
    base: Mapping[Pair | str, AngleCut], changes: Mapping[Statistic, CutConfig]
) -> dict[Pair | str, AngleCut]:
    cuts = dict(base)
    for statistic, cut in changes.items():
        if isinstance(cut, Mapping):
            cuts |= {named_pair(statistic, text): scales for text, scales in cut.items()}
        else:  # As in a configuration, a pair that is left out stays out.
            cuts = {key: old for key, old in cuts.items() if key[0] != statistic or old == np.inf}
            cuts[statistic] = cut
    return cuts


def _packaged_names() -> list[str]:
    return sorted(path.stem for path in PACKAGED.glob("*.yaml"))


@cache
def _packaged(name: str) -> Model:
    if name not in (names := _packaged_names()):
        hint = did_you_mean(name, names) or " The name of a model's file must end in .yaml."
        raise InputError(f'"{name}" is not one of {", ".join(names)}.{hint}')
    return _read(PACKAGED / f"{name}.yaml", name)


def _read(path: Path, name: str) -> Model:
    content = read_yaml(path)
    with blaming(name):
        return model_of(validate(ModelConfig, content, Path()), name)
