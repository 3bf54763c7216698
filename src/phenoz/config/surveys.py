"""Surveys in YAML, for forecasts: their schema, those in the package, and reading one."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Discriminator, Field, Tag, model_validator

from phenoz.config.loading import YAML_SUFFIXES, read_yaml, validate
from phenoz.config.models import Positive, load_model
from phenoz.config.types import MAX_BINS, Edges, Preset, by_kind
from phenoz.cosmology.surveys import PlannedSample, PlannedSurvey, binned_smail
from phenoz.errors import InputError, blaming, did_you_mean
from phenoz.settings import Settings

PACKAGED = Path(__file__).parent / "presets/surveys"
DEFAULT_MODEL = "forecast"


class MultipolesConfig(Settings):
    """Bands of multipoles, spaced logarithmically."""

    min: float = Field(ge=2, le=20_000, description="The lowest multipole.")
    max: float = Field(ge=2, le=20_000, description="The highest multipole.")
    count: int = Field(ge=1, le=100, description="The number of logarithmic bands.")

    @property
    def edges(self) -> np.ndarray:
        """Whole multipoles, of shape (count + 1,)."""
        return np.round(np.geomspace(self.min, self.max, self.count + 1))

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not np.all(np.diff(self.edges) > 0):
            raise ValueError("min must be below max, far enough for each band to hold a multipole")
        return self


class SmailConfig(Settings):
    """A sample of n(z) ∝ z² exp(-(z / z0)^alpha), binned by a photo-z with a normal scatter."""

    z0: float = Field(ge=0.01, le=3, description="z0 in n(z) ∝ z² exp(−(z/z0)^alpha).")
    alpha: float = Field(ge=0.3, le=5, description="alpha in that n(z).")
    scatter: float = Field(ge=0.005, le=0.5, description="The photo-z's scatter, over 1 + z.")
    count: int | None = Field(
        default=None, ge=1, le=MAX_BINS, description="The number of equally populated bins."
    )
    edges: Edges | None = Field(
        default=None, description="The bins' edges in photo-z, in place of `count`."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.count is None) == (self.edges is None):
            raise ValueError("give one of count and edges")
        return self


class PlannedSourcesConfig(Settings):
    """A survey's sources."""

    density: Annotated[Positive, Field(le=1000)] = Field(
        description="Effective galaxies per square arcminute, at all redshifts."
    )
    shape_noise: Annotated[Positive, Field(lt=1)] = Field(
        description="The scatter of one component of ellipticity."
    )
    requirement: Annotated[Positive, Field(le=0.1)] = Field(
        description="The error allowed on a bin's mean redshift, over 1 + z."
    )
    redshifts: SmailConfig


class PlannedLensesConfig(Settings):
    """A survey's lenses."""

    density: Annotated[Positive, Field(le=1000)] = Field(
        description="Effective galaxies per square arcminute, at all redshifts."
    )
    bias: float = Field(ge=0.5, le=3, description="The galaxy bias times the linear growth.")
    k_max: float = Field(ge=0.01, le=1000, description="The largest wavenumber used, in h/Mpc.")
    requirement: Annotated[Positive, Field(le=0.1)] = Field(
        description="The error allowed on a bin's mean redshift, over 1 + z."
    )
    redshifts: Annotated[
        Annotated[SmailConfig, Tag("[mapping]")] | Annotated[Literal["sources"], Tag("[scalar]")],
        Discriminator(by_kind),
    ] = Field(
        description="These keys, or `sources` if the lenses are the sources, in the same bins. "
        "The scorecard is then of 3x2pt, with every pair of lens bins. In `phenoz cosmo` such "
        "lenses still have shifts of their own."
    )


class SurveyConfig(Settings):
    """The keys of `survey`, given in place or in a file whose name ends in `.yaml`.

    The further key `base` names one of phenoz's surveys, which supplies every key that is left out.
    """

    title: str | None = Field(default=None, description="Its name in the report.")
    area_deg2: Annotated[Positive, Field(le=41253)] = Field(description="Its area.")
    multipoles: MultipolesConfig
    sources: PlannedSourcesConfig
    lenses: PlannedLensesConfig | None = Field(
        default=None, description="Its lenses, which may be left out."
    )
    model: Preset = Field(
        default=DEFAULT_MODEL,
        description="A model with priors on `s8`, `w` and `wa`. `forecast` has the cosmology of "
        "LSST's requirements document and NLA alignments, and is the base of any keys given here.",
    )


def load_survey(survey: str | PathLike[str] | Mapping[str, Any]) -> PlannedSurvey:
    """Read a survey.

    Parameters
    ----------
    survey
        The name of one in the package, such as "lsst-y1"; the path of a YAML file; or a mapping
        with the same keys.

    Returns
    -------
    PlannedSurvey
        What `phenoz.cosmology.scorecard.Forecast` takes.

    Raises
    ------
    InputError
        If the name is unknown, or a key or a number is missing or impossible. It names each.
    """
    with blaming("survey"):
        name, folder = "your survey", Path()
        if not isinstance(survey, Mapping):
            path = Path(survey) if Path(survey).suffix in YAML_SUFFIXES else _packaged(str(survey))
            name, folder, survey = path.stem, path.parent, read_yaml(path)
        # Only the key "model" can be a path, and that is known by its suffix.
        settings = validate(SurveyConfig, _over_base(survey), folder, ())
        sources, lenses, model = settings.sources, settings.lenses, settings.model
        return PlannedSurvey(
            settings.title or name,
            settings.area_deg2,
            settings.multipoles.edges,
            _sample(sources, "sources"),
            sources.shape_noise,
            load_model(model if isinstance(model, str) else {"base": DEFAULT_MODEL, **model}),
            *((_sample(lenses, "lenses"), lenses.bias, lenses.k_max) if lenses else ()),
        )


def _sample(settings: PlannedSourcesConfig | PlannedLensesConfig, key: str) -> PlannedSample:
    if isinstance(given := settings.redshifts, str):
        return PlannedSample(settings.density, settings.requirement, None)
    with blaming(f"{key}.redshifts"):
        bins = binned_smail(given.z0, given.alpha, given.scatter, given.edges or given.count or 1)
    return PlannedSample(settings.density, settings.requirement, bins)


def _packaged(name: str) -> Path:
    names = sorted(path.stem for path in PACKAGED.glob("*.yaml"))
    if name.lower() not in names:
        hint = did_you_mean(name, names) or " The name of a survey's file must end in .yaml."
        raise InputError(f'"{name}" is not one of {", ".join(names)}.{hint}')
    return PACKAGED / f"{name.lower()}.yaml"


def _over_base(content: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return the keys of a survey, with those that it takes from its ``base``."""
    if "base" not in content:
        return content
    with blaming("base"):
        base = {**_over_base(read_yaml(_packaged(str(content["base"])))), "title": None}
    return _merged(base, {key: value for key, value in content.items() if key != "base"})


def _merged(base: Any, changes: Any) -> Any:
    if not (isinstance(base, Mapping) and isinstance(changes, Mapping)):
        return changes
    if changes.keys() & {"count", "edges"} and "z0" in base:  # Either replaces the other.
        base = {key: value for key, value in base.items() if key not in ("count", "edges")}
    return {**base, **{key: _merged(base.get(key), value) for key, value in changes.items()}}
