"""What the configuration says about measuring two-point functions from catalogues."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from phenoz.arrays import FloatArray
from phenoz.catalog.settings import FilePath, ResponseSettings, TableSettings
from phenoz.pipeline.config.references import RandomsConfig
from phenoz.pipeline.config.types import PathSettings
from phenoz.settings import Settings

MAX_ANGULAR_BINS = 1000
#: Half a great circle.
MAX_ARCMIN = 10_800
_POSITION = "The columns or expressions of right ascension and declination, in degrees."


class FolderConfig(PathSettings):
    """A folder that phenoz wrote."""

    path: FilePath = Field(min_length=1, description="The folder.")


class AnglesConfig(Settings):
    """Angular bins, spaced logarithmically."""

    min_arcmin: float = Field(default=2.5, gt=0, lt=MAX_ARCMIN, description="The lowest edge.")
    max_arcmin: float = Field(default=250.0, gt=0, lt=MAX_ARCMIN, description="The highest edge.")
    count: int = Field(default=20, ge=1, le=MAX_ANGULAR_BINS, description="The number of bins.")

    @property
    def edges(self) -> FloatArray:
        """The bins' edges, in arcminutes."""
        return np.geomspace(self.min_arcmin, self.max_arcmin, self.count + 1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.min_arcmin >= self.max_arcmin:
            raise ValueError(
                f"min_arcmin, {self.min_arcmin:g}, must be below max_arcmin, {self.max_arcmin:g}"
            )
        return self


class ShapeCatalogConfig(TableSettings):
    """A table of shapes apart from the run's wide catalogue."""

    id: str = Field(description="The column that matches the run's `wide.id`.")


class ShearedConfig(Settings):
    """What `phenoz assign` wrote for four sheared copies of the wide catalogue."""

    plus_1: FolderConfig = Field(description="The copy sheared by +`step` in the first component.")
    minus_1: FolderConfig = Field(description="The copy sheared by -`step` in the first component.")
    plus_2: FolderConfig = Field(description="The copy sheared by +`step` in the second.")
    minus_2: FolderConfig = Field(description="The copy sheared by -`step` in the second.")
    step: float = Field(
        default=0.01, gt=0, lt=1, description="The shear applied to each copy, one way."
    )
    own_weights: bool = Field(
        default=False,
        description="Weigh each copy by its own assignments' weights, to count the weights' "
        "response too. The copies must have been assigned with `--set response=null`.",
    )


class SourcesConfig(Settings):
    """The galaxies whose shapes are correlated."""

    run: FolderConfig = Field(description="A finished run's output, for the bins and their n(z).")
    catalog: ShapeCatalogConfig | None = Field(
        default=None,
        description="A table, matched by ID, from which all the columns below are read. By "
        "default, the run's wide catalogue.",
    )
    position: tuple[str, str] = Field(default=("ra", "dec"), description=_POSITION)
    shapes: tuple[str, str] | None = Field(
        default=None, description="The two ellipticity columns. By default, the run's."
    )
    flip_e1: bool = Field(default=False, description="Negate e1, to reach TreeCorr's convention.")
    flip_e2: bool = Field(default=False, description="Negate e2, to reach TreeCorr's convention.")
    weight: str | None = Field(
        default=None, description="The shear weight. If left out, the run's; null for none."
    )
    response: str | ResponseSettings | None = Field(
        default=None,
        description="The shear response: a column, expression or table. If left out, the run's; "
        "null for 1.",
    )
    subtract_mean: bool = Field(
        default=True,
        description="Subtract each bin's mean shear. On a small survey this lowers xi+.",
    )
    sheared: ShearedConfig | None = Field(
        default=None, description="Sheared copies, for the selection response."
    )

    @field_validator("response", mode="before")
    @classmethod
    def _read_response_table(cls, value: Any) -> Any:
        return ResponseSettings.model_validate(value) if isinstance(value, Mapping) else value


class LensesConfig(Settings):
    """The galaxies whose positions are correlated."""

    run: FolderConfig = Field(description="A finished run's output, for the bins and their n(z).")
    position: tuple[str, str] = Field(default=("ra", "dec"), description=_POSITION)
    weight: str | None = Field(
        default=None, description="The lenses' weight. If left out, the run's; null for none."
    )
    randoms: RandomsConfig = Field(description="Random points, which all the bins share.")


class MeasureConfig(Settings):
    """Two-point functions of the bins of finished runs."""

    sources: SourcesConfig | None = Field(default=None, description="Sources, for xi+ and xi-.")
    lenses: LensesConfig | None = Field(
        default=None, description="Lenses, for w(theta) and, with sources, gamma_t."
    )
    angles: AnglesConfig = Field(default=AnglesConfig(), description="The angular bins.")
    bin_slop: float | None = Field(
        default=None,
        ge=0,
        le=1,
        description="The error allowed in a pair's separation, in bin widths; 0 is exact and "
        "slow. By default, 5% of the separation, or half a bin if that is less.",
    )
    area_deg2: float | None = Field(
        default=None,
        gt=0,
        allow_inf_nan=False,
        description="The survey's area, for the covariance. By default, the run's.",
    )

    @model_validator(mode="after")
    def _need_a_sample(self) -> Self:
        if self.sources is None and self.lenses is None:
            raise ValueError("give sources, lenses or both")
        return self
