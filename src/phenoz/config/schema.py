"""The schema of a run's configuration."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, Tag, ValidationInfo, field_validator, model_validator

from phenoz.calibration import Postprocessing
from phenoz.calibration.recipes import LENSES, RECIPES, SOURCES, Recipe, SampleKind
from phenoz.config.clustering import ClusteringConfig
from phenoz.config.options import BlendingConfig, ComputeConfig, ModesConfig, UncertaintyConfig
from phenoz.config.samples import (
    DeepConfig,
    InjectionConfig,
    SelectionConfig,
    SpectraConfig,
    TomographyConfig,
    WideConfig,
    for_injections,
    for_spectra,
)
from phenoz.config.som import SomConfig
from phenoz.config.types import Preset, by_kind
from phenoz.photometry import band_places, same_bands, spelt_as
from phenoz.settings import Document, Settings

#: Each section that takes keys from others: what fills it in, and the sections which that takes.
INHERITING: list[tuple[Callable[..., dict[str, Any]], tuple[str, ...]]] = [
    (for_injections, ("injections", "wide", "deep")),
    (for_spectra, ("spectra", "wide")),
]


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
        description="Weight galaxies with redshifts to resemble their cells and bins. "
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
        ge=0,
        le=2,
        description="By default n(z) is smoothed on a scale learnt from the data, except under "
        "`des` or `sawtooth`. `false` or 0 leaves the histogram. A number is the window of DES's "
        "filter in redshift; they used 0.25.",
    )
    sawtooth: bool | Literal["des"] = Field(
        default=False,
        description="Make n(z) a sum of triangles 0.05 apart: `true` keeps each bin's mean and "
        "variance, and `des` widens it as the paper does.",
    )

    @field_validator("smoothing", mode="wrap")
    @classmethod
    def _accept_false(cls, value: Any, validate: Callable[[Any], Any]) -> Any:
        return validate(0 if value is False else value)

    @property
    def recipe(self) -> Recipe:
        """The choices that these keys make. Nothing else asks which estimator was named."""
        named = RECIPES[self.estimator]
        return replace(
            named,
            estimator=replace(named.estimator, conditioning=self.conditioning),
            reweight=named.reweight and self.reweight,
            subtract_bias=named.subtract_bias and self.subtract_bias,
        )

    @property
    def postprocessing(self) -> Postprocessing:
        """What is done to the estimate and to its draws."""
        return Postprocessing(
            smoothing=self.smoothing or None,
            sawtooth=bool(self.sawtooth),
            keep_width=self.sawtooth != "des",
            z_max=self.z_max,
            learnt=self.recipe.learn_smoothing and self.smoothing is None and not self.sawtooth,
        )


class Config(Document):
    """A whole run."""

    output: str | None = Field(
        default="out", description="The folder for results. With null, none is left on the disk."
    )
    seed: int = Field(default=1, ge=0, lt=2**63, description="Fixes the result.")
    report: bool = Field(default=True, description="Whether to draw report.html.")
    exports: bool = Field(
        default=True, description="Whether to write the files for other codes, beside nz.fits."
    )
    sample: Literal["source", "lens"] | None = Field(
        default=None,
        description="What the bins are for, which sets their tracers' names, requirements and "
        "modes. By default `lens` with `tomography.column`, and otherwise `source`.",
    )
    survey: Preset | None = Field(
        default=None,
        description="The analysis that this n(z) is for, which sets its requirements, modes and "
        "[scorecard](cosmology.md): `lsst-y1`, `lsst-y10`, `euclid`, `roman`, `des-y6`, or your "
        "own, as a YAML file or its keys.",
    )
    photo_z: bool = Field(
        default=False,
        description="Give each galaxy a photo-z, as `tomography.by: galaxy` does.",
    )
    gold: bool = Field(
        default=False,
        description="Weigh each galaxy by the share of ten maps on which redshifts cover it.",
    )
    wide: WideConfig
    spectra: SpectraConfig | None = None
    deep: DeepConfig | None = Field(default=None, validate_default=True)
    injections: (
        Annotated[
            Annotated[InjectionConfig, Tag("[mapping]")]
            | Annotated[Literal["synthesize"], Tag("[scalar]")],
            Discriminator(by_kind),
        ]
        | None
    ) = Field(default=None, validate_default=True)
    tomography: TomographyConfig = TomographyConfig()
    selection: SelectionConfig = SelectionConfig()
    som: SomConfig = SomConfig()
    calibration: CalibrationConfig = CalibrationConfig()
    uncertainty: UncertaintyConfig = UncertaintyConfig()
    clustering: ClusteringConfig | None = None
    blending: BlendingConfig | None = None
    modes: ModesConfig | None = ModesConfig()
    compute: ComputeConfig = ComputeConfig()

    @field_validator("deep", "injections", mode="after")
    @classmethod
    def _require_without_spectra(cls, section: Any, info: ValidationInfo) -> Any:
        # Spectra that are given but faulty are absent from the data, and have their own message.
        if section is None and info.data.get("spectra", True) is None:
            raise ValueError("this key is required, unless spectra is given")
        return section

    @field_validator("clustering", "blending", "modes", mode="before")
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

    @model_validator(mode="after")
    def _check_blending(self) -> Self:
        if self.blending and self.sample_kind.is_lens:
            raise ValueError(
                "blending corrects the response of shapes to shear, and this is a run of lenses. "
                "Remove it or, if these galaxies are sources, set sample: source."
            )
        if self.blending and not self.uncertainty.realizations:
            raise ValueError(
                "blending corrects the draws of n(z), so uncertainty.realizations cannot be 0. "
                "Set blending: false too."
            )
        return self

    @model_validator(mode="before")
    @classmethod
    def _default_to_wide(cls, content: Any) -> Any:
        if isinstance(content, Mapping):
            for fill, keys in INHERITING:
                sections: list[Any] = [content.get(key) for key in keys]
                if all(isinstance(section, Mapping) for section in sections):
                    content = {**content, keys[0]: fill(*sections)}
        return content

    @model_validator(mode="after")
    def _check_sections(self) -> Self:
        if self.spectra and (self.deep or self.injections):
            raise ValueError(
                "spectra takes the place of deep and injections; keep one or the other"
            )
        if self.tomography.optimise and self.survey is None:
            raise ValueError("tomography.optimise needs a survey, whose figure of merit it raises")
        return self

    @model_validator(mode="after")
    def _check_bands(self) -> Self:
        bands = list(self.wide.bands)
        if self.som.magnitude_band and not band_places(bands, [self.som.magnitude_band]):
            raise ValueError(f"som.magnitude_band must be one of wide.bands, {bands}")
        if isinstance(self.injections, InjectionConfig):
            if not same_bands(self.injections.bands, bands):
                raise ValueError(f"injections.bands must be the wide sample's, {bands}")
        elif self.spectra and not same_bands(bands, self.spectra.bands, in_order=True):
            raise ValueError(
                f"spectra.bands are {self.spectra.bands}, and must be the wide sample's, {bands}. "
                "Keep only the bands that both have or, if the spectra have all those and more, "
                "give them as deep, with injections: synthesize."
            )
        return self

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        for kind, bands in (("wide", self.wide.bands), ("deep", self.calibrators.bands)):
            for file in getattr(self.som.weights, kind):
                if not same_bands(file.bands, bands):
                    raise ValueError(
                        f"som.weights.{kind}.bands are {file.bands}, and {kind}.bands are {bands}. "
                        "A map needs the catalogue's bands, in any order."
                    )
                if file.bin is not None and not self.tomography.own_maps:
                    raise ValueError(
                        f"som.weights.{kind}.bin needs tomography.column, or by: galaxy"
                    )
        return self

    @model_validator(mode="after")
    def _check_lens_keys(self) -> Self:
        selection, rule = self.selection, self.tomography
        if selection != SelectionConfig() and not (rule.column and rule.edges):
            raise ValueError("selection needs a photo-z in tomography.column, and tomography.edges")
        if selection != SelectionConfig() and self.injections == "synthesize":
            raise ValueError("selection needs real injections, which pass the same cuts")
        for band in selection.bands:
            if not band_places(self.wide.bands, [band]):
                raise ValueError(f'selection uses band "{band}", which is not in wide.bands')
        n_bins = len(rule.edges or [0]) - 1
        if selection.stars and len(selection.stars.lines) not in (1, n_bins):
            raise ValueError(
                f"selection.stars.lines needs one line, or one for each of {n_bins} bins"
            )
        for index, catalog in enumerate(self.calibrators.catalogs):
            if catalog.bins is not None and not self.tomography.by_column:
                raise ValueError(
                    f"{self.calibrators.catalog_key(index)}.bins needs tomography.column. "
                    "Other bins share one redshift sample: limit it by magnitude instead."
                )
        return self

    @model_validator(mode="after")
    def _check_zero_points(self) -> Self:
        if (settings := self.uncertainty.zero_points) is None:
            return self
        deep, key = self.deep, "uncertainty.zero_points"
        fields = list(deep.areas) if deep and deep.field else []
        if settings.reference is not None and str(settings.reference) not in fields:
            raise ValueError(
                f'{key}.reference: "{settings.reference}" is not a field in deep.area_deg2'
            )
        if settings.sigma and len(fields) < 2:
            raise ValueError(f"{key} are offsets between deep fields, so they need deep.field")
        bands = self.calibrators.bands
        for band in {spelt_as(bands, name) for name in settings.sigma} - set(bands):
            raise ValueError(f'{key}.sigma: "{band}" is not one of deep.bands')
        return self

    @property
    def calibrators(self) -> DeepConfig:
        """The section with the redshifts: `deep` or `spectra`."""
        section = self.deep or self.spectra
        assert section is not None
        return section

    @property
    def writes_photo_z(self) -> bool:
        """Whether each wide galaxy gets a photo-z."""
        return self.photo_z or self.tomography.by == "galaxy"

    @property
    def sample_kind(self) -> SampleKind:
        """What the galaxies are for. How their bins are made is for `tomography` alone to say."""
        is_lens = self.sample == "lens" if self.sample else self.tomography.by_column
        return LENSES if is_lens else SOURCES
