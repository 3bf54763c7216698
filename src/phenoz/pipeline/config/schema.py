"""The schema of a run's configuration."""

import os
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Discriminator, Field, Tag, model_validator

from phenoz.catalog import CatalogSettings
from phenoz.pipeline.config.inheritance import for_injections
from phenoz.settings import Settings

MAX_BINS = 64
MAX_SIDE = 512


def _increasing(edges: list[float]) -> list[float]:
    if not all(low < high for low, high in pairwise(edges)):
        raise ValueError(f"edges must increase, and {edges} do not")
    return edges


def by_kind(value: Any) -> str:
    """Name the branch of a union that a YAML value is meant for."""
    if isinstance(value, Mapping | Settings):
        return "[mapping]"
    return "[list]" if isinstance(value, list | tuple) else "[scalar]"


Area = Annotated[float, Field(gt=0)]
Edges = Annotated[
    list[float], Field(min_length=2, max_length=MAX_BINS + 1), AfterValidator(_increasing)
]
Side = Annotated[int, Field(ge=1, le=MAX_SIDE)]


class WideConfig(CatalogSettings):
    """The sample whose n(z) is wanted."""

    area_deg2: Area | None = Field(
        default=None, allow_inf_nan=False, description="The survey's area, for each bin's density."
    )
    shapes: tuple[str, str] | None = Field(
        default=None, description="The two ellipticity columns, for each bin's shape noise."
    )


class DensityConfig(Settings):
    """A whole p(z) per galaxy."""

    column: str = Field(description="A vector column of p(z) at evenly spaced redshifts.")
    z_range: tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(gt=0, le=20)]] = Field(
        description="The redshifts of its first and last entries."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        _increasing(list(self.z_range))
        return self


class DeepConfig(CatalogSettings):
    """Galaxies with more bands and less noise, some of them with redshifts."""

    redshift: str | None = Field(
        default=None, description="The redshift column: NaN or negative where unknown."
    )
    redshift_pdf: DensityConfig | None = Field(
        default=None,
        description="A whole p(z), used in place of the point redshift where it is given.",
    )
    area_deg2: Annotated[
        Annotated[Area, Tag("[scalar]")] | Annotated[dict[str | int, Area], Tag("[mapping]")],
        Discriminator(by_kind),
    ] = Field(
        description="The deep field's area, or a mapping by `field`; `.inf` for galaxies drawn "
        "from the whole sky."
    )
    field: str | None = Field(
        default=None, description="The column that names each galaxy's deep field."
    )
    times_injected: str | None = Field(
        default=None,
        description="The column that counts each galaxy's injections, undetected ones too.",
    )

    @model_validator(mode="after")
    def _check_deep(self) -> Self:
        if self.redshift is None and self.redshift_pdf is None:
            raise ValueError("name the redshift column with redshift:")
        if isinstance(self.area_deg2, dict) != (self.field is not None):
            raise ValueError("field: and a mapping of area_deg2 by field go together")
        return self


class InjectionConfig(CatalogSettings):
    """Deep galaxies as the wide survey sees them. Columns default to the wide sample's."""

    deep_id: str | None = Field(
        default=None,
        description="The column of deep IDs. Not needed where this is the deep file itself.",
    )
    times_injected: str | Annotated[int, Field(ge=1)] | None = Field(
        default=None,
        description="How often each row's galaxy was injected: a column or a number. By default, "
        "the number of rows with its ID, undetected and unselected ones included.",
    )
    detected: str | None = Field(
        default=None, description="An expression that is true for a detection."
    )


class TomographyConfig(Settings):
    """How galaxies are put in bins."""

    count: int | None = Field(
        default=None,
        ge=1,
        le=MAX_BINS,
        description="Source bins of equal numbers. The default is 4.",
    )
    edges: Edges | None = Field(
        default=None,
        description="Redshift edges for the DES vote or, with `column`, edges in that column.",
    )
    column: str | None = Field(
        default=None,
        description="Lens bins: a photo-z column with `edges`, or a column of bin numbers.",
    )
    labels: list[int | str] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_BINS,
        description="The values of `column` that are bins, in order. By default, every whole "
        "number from 0 or 1 to the largest; negative is no bin.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.count is not None and (self.edges or self.column):
            raise ValueError("count cannot go with edges or column; keep one of them")
        if self.labels and (self.edges or not self.column):
            raise ValueError("labels goes with column, and not with edges")
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise ValueError("labels must all differ")
        return self


class MapConfig(Settings):
    """One of the two maps."""

    shape: tuple[Side, Side] | None = Field(
        default=None, description="Rows and columns. By default, sized from the data."
    )


class SomConfig(Settings):
    """The self-organizing maps."""

    metric: Literal["somf", "chi2"] = Field(default="somf", description="SOMF, or the DES Y3 map.")
    deep: MapConfig = MapConfig()
    wide: MapConfig = MapConfig()
    max_snr: float | None = Field(
        default=50.0,
        gt=0,
        allow_inf_nan=False,
        description="SOMF's cap on signal-to-noise; null for none.",
    )
    magnitude_band: str | None = Field(
        default=None,
        description="The band whose luptitude the chi2 wide map takes: i, or the middle one.",
    )
    min_colour: float | None = Field(
        default=-1.0,
        allow_inf_nan=False,
        description="Leave galaxies with a bluer colour out of the deep map's training.",
    )
    training_rows: int = Field(
        default=300_000, ge=1, le=20_000_000, description="The most galaxies that train one map."
    )


class CalibrationConfig(Settings):
    """The estimate of n(z)."""

    estimator: Literal["phenoz", "des"] = Field(
        default="phenoz",
        description="`des` reproduces the DES scripts' grid, vote and dropped cells.",
    )
    conditioning: bool = Field(
        default=True, description="Use p(z | deep cell, bin) where it is known."
    )
    z_step: float = Field(
        default=0.01, ge=0.001, le=0.2, description="The width of a redshift interval."
    )
    z_max: float | None = Field(
        default=None,
        gt=0,
        le=20,
        description="End the grid here, piling the tail in its last interval.",
    )
    smoothing: float | None = Field(
        default=None,
        gt=0,
        le=2,
        description="The window of a smoothing filter in redshift; DES used 0.25.",
    )


class ComputeConfig(Settings):
    """Where the work runs. No result depends on this."""

    engine: Literal["local"] = Field(default="local", description="Threads on this machine.")
    workers: int | None = Field(
        default=None, ge=1, le=4096, description="By default, one per core."
    )
    chunk_rows: int = Field(
        default=250_000, ge=1, le=10_000_000, description="The rows that a worker holds at a time."
    )

    @property
    def worker_count(self) -> int:
        """The number of tasks to run at once."""
        if self.workers is None and hasattr(os, "sched_getaffinity"):
            return len(os.sched_getaffinity(0))
        return self.workers or os.cpu_count() or 1


class Config(Settings):
    """A whole run."""

    output: str = Field(default="out", description="The folder for results.")
    seed: int = Field(default=1, ge=0, lt=2**63, description="Fixes the result.")
    wide: WideConfig
    deep: DeepConfig
    injections: Annotated[
        Annotated[InjectionConfig, Tag("[mapping]")]
        | Annotated[Literal["synthesize"], Tag("[scalar]")],
        Discriminator(by_kind),
    ]
    tomography: TomographyConfig = TomographyConfig()
    som: SomConfig = SomConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    compute: ComputeConfig = ComputeConfig()

    @model_validator(mode="before")
    @classmethod
    def _injections_default_to_wide(cls, content: Any) -> Any:
        if isinstance(content, Mapping):
            sections: list[Any] = [content.get(key) for key in ("injections", "wide", "deep")]
            if all(isinstance(section, Mapping) for section in sections):
                return {**content, "injections": for_injections(*sections)}
        return content

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        bands = list(self.wide.bands)
        if self.som.magnitude_band not in (None, *bands):
            raise ValueError(f"som.magnitude_band must be one of wide.bands, {bands}")
        if isinstance(self.injections, InjectionConfig):
            if set(self.injections.bands) != set(bands):
                raise ValueError(f"injections.bands must be the wide sample's, {bands}")
        elif self.tomography.column:
            raise ValueError(
                "injections: synthesize cannot make the column of tomography.column. Give "
                "injections that hold it, or use tomography.count or tomography.edges."
            )
        return self

    @property
    def is_lens(self) -> bool:
        """Whether bins come from a column, each with its own pair of maps."""
        return self.tomography.column is not None
