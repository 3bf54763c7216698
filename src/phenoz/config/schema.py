"""The schema of a run's configuration."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, field_validator, model_validator

from phenoz.catalog import CatalogSettings
from phenoz.config.maps import WeightsConfig
from phenoz.config.references import ClusteringConfig
from phenoz.config.samples import DeepConfig, SelectionConfig, for_injections
from phenoz.config.stages import ComputeConfig, ModesConfig, UncertaintyConfig
from phenoz.config.types import MAX_BINS, Area, Edges, Side, by_kind
from phenoz.settings import Settings

MAX_REGION_COLUMNS = 8


class WideConfig(CatalogSettings):
    """The sample whose n(z) is wanted."""

    area_deg2: Area | None = Field(
        default=None, allow_inf_nan=False, description="The survey's area, for each bin's density."
    )
    shapes: tuple[str, str] | None = Field(
        default=None, description="The two ellipticity columns, for each bin's shape noise."
    )
    regions: list[str] = Field(
        default=[],
        max_length=MAX_REGION_COLUMNS,
        description="Columns or expressions, such as a depth or a patch, to give n(z) by.",
    )

    @field_validator("regions", mode="before")
    @classmethod
    def _accept_one_column(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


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


class DeepMapConfig(MapConfig):
    """The deep map."""

    redshift_weight: float = Field(
        default=0.0,
        ge=0,
        le=100,
        description="The weight λ of redshift as one more feature; 1 counts as much as a band.",
    )
    redshift_in: Literal["training", "assignment"] = Field(
        default="training",
        description="Use that feature in `training` only, or in `assignment` too.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.redshift_in == "assignment" and self.redshift_weight == 0:
            raise ValueError("redshift_in needs a redshift_weight above 0")
        return self


class SomConfig(Settings):
    """The self-organizing maps."""

    metric: Literal["somf", "chi2"] = Field(default="somf", description="SOMF, or the DES Y3 map.")
    deep: DeepMapConfig = DeepMapConfig()
    wide: MapConfig = MapConfig()
    weights: WeightsConfig = WeightsConfig()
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

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        for kind in ("wide", "deep"):
            if getattr(self.weights, kind) and getattr(self, kind).shape:
                raise ValueError(f"{kind}.shape is for training; give weights.{kind} the shape")
        if self.metric != "somf" and self.weights != WeightsConfig():
            raise ValueError("weights are those of SOMF maps, so they need metric: somf")
        if self.weights.deep and self.deep.redshift_weight:
            raise ValueError("deep.redshift_weight is for training, so not for weights.deep")
        return self


class CalibrationConfig(Settings):
    """The estimate of n(z)."""

    estimator: Literal["phenoz", "des"] = Field(
        default="phenoz",
        description="`des` reproduces the DES scripts' grid, vote and dropped cells.",
    )
    conditioning: bool = Field(
        default=True, description="Use p(z | deep cell, bin) where it is known."
    )
    reweight: bool = Field(
        default=True,
        description="Weight galaxies with redshifts to resemble their cells, if they do not. "
        "Never under `des`.",
    )
    subtract_bias: bool = Field(
        default=True,
        description="Correct photometric catalogues for their median bias against spectra. "
        "Never under `des`.",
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

    sawtooth: bool | Literal["des"] = Field(
        default=False,
        description="Make n(z) a sum of triangles 0.05 apart: `true` keeps each bin's mean and "
        "variance, and `des` widens it as the paper does.",
    )

    @property
    def subtracts_bias(self) -> bool:
        """Whether photometric catalogues are corrected."""
        return self.subtract_bias and self.estimator != "des"

    @property
    def reweights(self) -> bool:
        """Whether an unfair redshift sample is corrected."""
        return self.reweight and self.estimator != "des"


class Config(Settings):
    """A whole run."""

    output: str = Field(default="out", description="The folder for results.")
    seed: int = Field(default=1, ge=0, lt=2**63, description="Fixes the result.")
    report: bool = Field(default=True, description="Whether to draw report.html.")
    wide: WideConfig
    deep: DeepConfig
    injections: Annotated[
        Annotated[InjectionConfig, Tag("[mapping]")]
        | Annotated[Literal["synthesize"], Tag("[scalar]")],
        Discriminator(by_kind),
    ]
    tomography: TomographyConfig = TomographyConfig()
    selection: SelectionConfig = SelectionConfig()
    som: SomConfig = SomConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    clustering: ClusteringConfig | None = None
    modes: ModesConfig | None = ModesConfig()
    compute: ComputeConfig = ComputeConfig()

    @field_validator("clustering", "modes", mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any) -> Any:
        return ({} if value else None) if isinstance(value, bool) else value

    @model_validator(mode="after")
    def _check_clustering(self) -> Self:
        if self.clustering and not self.uncertainty.realizations:
            raise ValueError(
                "clustering weighs the errors of n(z), so uncertainty.realizations cannot be 0. "
                "Set clustering: false too."
            )
        return self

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

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        for kind, bands in (("wide", self.wide.bands), ("deep", self.deep.bands)):
            for file in getattr(self.som.weights, kind):
                if sorted(file.bands) != sorted(bands):
                    raise ValueError(
                        f"som.weights.{kind}.bands are {file.bands}, and {kind}.bands are {bands}. "
                        "A map needs the catalogue's bands, in any order."
                    )
                if file.bin is not None and not self.is_lens:
                    raise ValueError(f"som.weights.{kind}.bin is for bins by tomography.column")
        return self

    @model_validator(mode="after")
    def _check_lens_keys(self) -> Self:
        selection, rule = self.selection, self.tomography
        if selection != SelectionConfig() and not (rule.column and rule.edges):
            raise ValueError("selection needs a photo-z in tomography.column, and tomography.edges")
        for band in selection.bands:
            if band not in self.wide.bands:
                raise ValueError(f'selection uses band "{band}", which is not in wide.bands')
        n_bins = len(rule.edges or [0]) - 1
        if selection.stars and len(selection.stars.lines) not in (1, n_bins):
            raise ValueError(
                f"selection.stars.lines needs one line, or one for each of {n_bins} bins"
            )
        for index, catalog in enumerate(self.deep.catalogs):
            if catalog.bins is not None and not self.is_lens:
                raise ValueError(
                    f"deep.redshift[{index}].bins is for lens bins, made with tomography.column. "
                    "Source bins share one redshift sample: limit it by magnitude instead."
                )
        return self

    @model_validator(mode="after")
    def _check_zero_points(self) -> Self:
        if (settings := self.uncertainty.zero_points) is None:
            return self
        key, fields = "uncertainty.zero_points", list(self.deep.areas) if self.deep.field else []
        if settings.reference is not None and str(settings.reference) not in fields:
            raise ValueError(
                f'{key}.reference: "{settings.reference}" is not a field in deep.area_deg2'
            )
        if settings.sigma and len(fields) < 2:
            raise ValueError(f"{key} are offsets between deep fields, so they need deep.field")
        for band in set(settings.sigma) - set(self.deep.bands):
            raise ValueError(f'{key}.sigma: "{band}" is not one of deep.bands')
        return self

    @property
    def is_lens(self) -> bool:
        """Whether bins come from a column, each with its own pair of maps."""
        return self.tomography.column is not None
