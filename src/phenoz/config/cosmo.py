"""The schema of ``phenoz cosmo``'s configuration, from ``measure`` to the sampler."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    Discriminator,
    Field,
    Tag,
    field_validator,
    model_validator,
)

from phenoz.arrays import FloatArray
from phenoz.catalog.settings import FilePath, ResponseSettings, TableSettings
from phenoz.config.clustering import RandomsConfig
from phenoz.config.loading import ConfigSource, load
from phenoz.config.models import (
    CutsConfig,
    JointPriorConfig,
    Nonlinear,
    ParametersConfig,
    Positive,
    PriorsConfig,
    StatisticsConfig,
)
from phenoz.config.types import PathSettings, Preset, by_kind
from phenoz.settings import PATH_KEYS, Document, Settings

MAX_ANGULAR_BINS = 1000
#: Half a great circle.
MAX_ARCMIN = 10_800
_POSITION = "The columns or expressions of RA and Dec, in degrees or in the unit declared."

Marginalisation = Literal["modes", "shift_stretch", "fixed"]
COSMO_PATH_KEYS = (*PATH_KEYS, "data", "sources", "lenses", "truth", "covariance", "joint_prior")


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
        """The bins' edges in arcminutes, of shape (count + 1,)."""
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
        "response too. The copies must have been assigned with their own `weight` and `--set "
        "response=null`. Each copy brings its own gold weights in any case.",
    )


class SourcesConfig(Settings):
    """The galaxies whose shapes are correlated."""

    run: FolderConfig = Field(description="A finished run's output, for the bins and their n(z).")
    catalog: ShapeCatalogConfig | None = Field(
        default=None,
        description="A table, matched by ID, from which all the columns below are read. By "
        "default, the run's wide catalogue. It is needed if that was a table in memory.",
    )
    position: tuple[str, str] = Field(default=("ra", "dec"), description=_POSITION)
    shapes: tuple[str, str] | None = Field(
        default=None, description="The two ellipticity columns. By default, the run's."
    )
    flip_e1: bool = Field(
        default=False,
        description="Negate e1, to reach TreeCorr's convention, in which e1 > 0 is long east-west.",
    )
    flip_e2: bool = Field(
        default=False,
        description="Negate e2. In that convention, e2 > 0 is long northwest-southeast.",
    )
    weight: str | None = Field(
        default=None,
        description="The shear weight. If left out, the run's; null for none. The n(z) keeps the "
        "run's weights.",
    )
    response: str | ResponseSettings | None = Field(
        default=None,
        description="The shear response: a column, expression or table. If left out, the run's; "
        "null for 1.",
    )
    subtract_mean: bool = Field(
        default=True,
        description="Subtract each bin's weighted mean shear. This lowers ξ+ by the variance of "
        "the survey's true mean shear, which matters on a small area.",
    )
    sheared: ShearedConfig | None = Field(
        default=None,
        description="Four sheared copies, each assigned to the run's bins by `phenoz assign`, for "
        "the selection response. Galaxies are matched by ID, or else by row, so the unsheared "
        "table must also hold those that only a copy selects.",
    )

    @field_validator("response", mode="before")
    @classmethod
    def _read_response_table(cls, value: Any) -> Any:
        return ResponseSettings.model_validate(value) if isinstance(value, Mapping) else value


class LensesConfig(Settings):
    """The galaxies whose positions are correlated."""

    run: FolderConfig = Field(
        description="A finished run's output, for the bins and their n(z). Its wide catalogue "
        "must have been a file."
    )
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
        description="The survey's area, for the covariance. By default, the run's. If the two "
        "runs' areas differ, each density uses its own and the covariance uses the smaller.",
    )

    @model_validator(mode="after")
    def _need_a_sample(self) -> Self:
        if self.sources is None and self.lenses is None:
            raise ValueError("give sources, lenses or both")
        return self


class MaskConfig(PathSettings):
    """A HEALPix map of the share of each pixel that was observed."""

    path: FilePath = Field(min_length=1, description="The FITS file.")


class CovarianceConfig(Settings):
    """A covariance computed from the survey. `task: measure` fills in what it measured."""

    area_deg2: Annotated[Positive, Field(le=41253)] | None = Field(
        default=None, description="The survey's area. By default, that of any `mask`."
    )
    mask: MaskConfig | None = Field(
        default=None,
        description="The footprint, as a HEALPix map of each pixel's observed share, from 0 to 1, "
        "for the whole sky or by `PIXEL`.",
    )
    randoms: RandomsConfig | None = Field(
        default=None,
        description="The footprint, as at least 10,000 random points, of which 300,000 are used. "
        "It needs `area_deg2`.",
    )
    pair_counts: bool = Field(
        default=True,
        description="Without `mask` or `randoms`, take the footprint from the data: `PAIRS_KEPT` "
        "in a file that phenoz measured, or ξ+'s `NPAIRS` (`npair` in sacc) if the file has bin "
        "edges. If false, or if there are none, the footprint is round. Set it false if the file "
        "only lends its angles to a forecast for another survey.",
    )
    source_density: list[Positive] | None = Field(
        default=None, description="Each source bin's effective galaxies per square arcminute."
    )
    shape_noise: list[Annotated[Positive, Field(lt=2)]] | None = Field(
        default=None, description="Each source bin's scatter of one component of ellipticity."
    )
    lens_density: list[Positive] | None = Field(
        default=None, description="Each lens bin's galaxies per square arcminute."
    )
    terms: list[Literal["gaussian", "super_sample", "connected"]] = Field(
        default=["gaussian", "super_sample", "connected"],
        description="The terms to add. The Gaussian one always is; the others take minutes.",
    )
    at_best_fit: bool = Field(
        default=False,
        description="For a chain, compute it again at the best fit. Without this, DES Y3's shear "
        "errors at `des-y3-shear`'s fiducial values are 4% above DES's in the median, and up to "
        "21%.",
    )

    @model_validator(mode="after")
    def _one_footprint(self) -> Self:
        if self.mask and self.randoms:
            raise ValueError("give a mask or randoms, and not both")
        return self


class NzConfig(Settings):
    """How the errors of a sample's n(z) enter."""

    marginalise: Marginalisation | None = Field(
        default=None,
        description="`modes`, `shift_stretch` or `fixed`. The default is `modes` if the run has "
        "them. It is `shift_stretch` if the run has none, or if `priors`, `joint_prior` or "
        "`parameters` names one of the sample's shifts or stretches. A prediction uses `nz.fits` "
        "unless modes are asked for.",
    )
    clip: bool = Field(
        default=False,
        description="Set the n(z) to zero where its modes make it negative, and normalise it "
        "again.",
    )
    truth: FilePath | None = Field(
        default=None,
        description="With `synthetic`, another run or file, whose n(z) makes the data's values. "
        "This tests a mismatched basis. With modes, a run's n(z) is its ensemble's mean.",
    )


class SamplerConfig(Settings):
    """The chain."""

    live_points: int = Field(default=600, ge=100, le=100_000, description="nautilus's live points.")
    effective_samples: int = Field(
        default=2000, ge=100, le=1_000_000, description="The effective number of samples to reach."
    )
    marginalise: bool = Field(
        default=True,
        description="Integrate out shear calibrations, modes, shifts, stretches and "
        "magnifications that have normal priors. If false, they are sampled.",
    )


class CosmoConfig(Document):
    """A cosmological analysis."""

    output: str = Field(
        default="out", description="The folder for results. It must not be a run's own."
    )
    seed: int = Field(default=1, ge=0, lt=2**63, description="Fixes the result.")
    report: bool = Field(default=True, description="Whether to draw report.html.")
    task: Literal["predict", "forecast", "chain", "measure"] = Field(
        description="`predict` writes `prediction.txt`, the uncut theory in the data's order with "
        "no point mass, and the data with those values as `synthetic.fits` and `.sacc` (only sacc "
        "if bands have windows). `forecast` and `chain` write `chain.txt`, `.paramnames` and "
        "`.ranges`. `measure` writes `measured.fits` and `.sacc`, with a covariance if "
        "`covariance` has keys or is `{}`."
    )
    data: FilePath | None = Field(
        default=None,
        description="A twopoint FITS or sacc file: n(z), angles, values, covariance. For a file "
        "without n(z), give `sources` or `lenses`.",
    )
    model: Preset | None = Field(
        default=None,
        description="`des-y3-shear`, `des-y3-maglim`, `des-y6-3x2pt`, `kids-1000` or `hsc-y3`; or "
        "[your own](#your-own-model), as a YAML file or its keys. By default, no scale cuts and "
        "NLA alignments. Data with more bins than a published model need cuts and priors for the "
        "extra bins.",
    )
    survey: Preset | None = Field(
        default=None,
        description="In place of `data` and `model`, a survey: `lsst-y1`, `lsst-y10`, `euclid`, "
        "`roman`, `des-y6`, or [your own](#your-own-survey). A sample that is not named is the "
        "survey's own, with shifts that just meet its requirement. The bins of a file share the "
        "density equally. The data are the noiseless fiducial spectra, of at most 12,000 points.",
    )
    statistics: StatisticsConfig | None = Field(
        default=None,
        description="`shear`, `2x2pt` or `3x2pt`, in the data's space; or a list of `xip`, `xim`, "
        "`gammat`, `wtheta`, `cl_shear`, `cl_galaxy_shear` and `cl_galaxy`. By default, the "
        "model's. With a `survey` the default is shear if only `sources` is named, and otherwise "
        "3x2pt. It must choose if a file has both spectra and correlation functions.",
    )
    sources: FilePath | None = Field(
        default=None,
        description="A finished run, or a FITS or sacc file, whose n(z) replaces the data's.",
    )
    lenses: FilePath | None = Field(default=None, description="The same for the lenses.")
    source_nz: NzConfig = Field(
        default=NzConfig(), description="`modes`, `shift_stretch` or `fixed`, or these keys."
    )
    lens_nz: NzConfig = Field(default=NzConfig(), description="The same for the lenses.")
    synthetic: bool = Field(
        default=False, description="Replace the values with the noiseless fiducial theory."
    )
    parameters: ParametersConfig = Field(
        default={},
        description="Fiducial values, named as in `phenoz.cosmology.theory.Theory`. `s8` or "
        "`sigma8` may stand for `a_s`. A parameter with a prior still varies.",
    )
    priors: PriorsConfig = Field(
        default={},
        description="By parameter: `[low, high]`, `fixed`, or a normal prior's keys. A name "
        "without a bin number means every bin. A parameter named here leaves its run's joint "
        "prior, and the rest keep their marginal prior. A forecast uses only the widths.",
    )
    joint_prior: (
        Annotated[
            Annotated[FilePath, Tag("[scalar]")] | Annotated[JointPriorConfig, Tag("[mapping]")],
            Discriminator(by_kind),
        ]
        | None
    ) = Field(
        default=None,
        description="A correlated normal prior: these keys, or a YAML or JSON file that holds "
        "them. It replaces its parameters' other priors, and is independent of the parameters "
        "that it does not name.",
    )
    cuts: CutsConfig = Field(
        default={},
        description="By statistic, the smallest scale or `[smallest, largest]`, in arcminutes or "
        'multipoles: for every pair of bins, or by pair, as in `{"1,2": 10}`.',
    )
    nonlinear: Nonlinear | None = Field(
        default=None,
        description="`halofit`, or `hmcode` with baryon feedback `log_t_agn`, which is fixed at "
        "7.8 unless it is given. By default, the model's.",
    )
    point_mass: bool = Field(
        default=True, description="Project each lens bin's point mass out of γt."
    )
    blind: str | int | None = Field(
        default=None, description="A secret that fixes hidden offsets to S8, Ωm, w and wa."
    )
    covariance: (
        Annotated[
            Annotated[FilePath, Tag("[scalar]")] | Annotated[CovarianceConfig, Tag("[mapping]")],
            Discriminator(by_kind),
        ]
        | None
    ) = Field(
        default=None,
        description="The keys to compute one, or a file that replaces the data's: .npy, text, a "
        "FITS image or another two-point file. Only a file's size is checked, so its rows must be "
        "in the data's order.",
    )
    sampler: SamplerConfig = SamplerConfig()
    measure: MeasureConfig | None = None

    @field_validator("source_nz", "lens_nz", mode="before")
    @classmethod
    def _accept_a_method(cls, value: Any) -> Any:
        return {"marginalise": value} if isinstance(value, str) else value

    @model_validator(mode="before")
    @classmethod
    def _default_to_a_survey(cls, content: Any) -> Any:
        if not (isinstance(content, Mapping) and content.get("survey")):
            return content
        if isinstance(covariance := content.get("covariance") or {}, Mapping):
            covariance = {"terms": ["gaussian"], **covariance}
        return {"synthetic": True, **content, "covariance": covariance}

    @field_validator("blind", mode="before")
    @classmethod
    def _refuse_a_switch(cls, value: Any) -> Any:
        if value is True:
            raise ValueError("give a secret word or number, since anyone could undo `true`")
        return None if value is False else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.task == "measure") != (self.measure is not None):
            raise ValueError("task: measure and the section measure: go together")
        if sum(each is not None for each in (self.data, self.survey, self.measure)) != 1:
            raise ValueError("data: name one of a two-point file, a survey, and what to measure")
        if self.survey is not None and (self.model or not self.synthetic):
            raise ValueError("survey: it has its own model, and its values are always synthetic")
        if self.task == "measure" and (self.synthetic or self.sources or self.lenses):
            raise ValueError(
                "task: measure takes its sources and lenses under measure:, and is not synthetic"
            )
        if self.task == "measure" and (isinstance(self.covariance, str) or self.statistics):
            raise ValueError(
                "statistics, and a covariance from a file, are for data and not for task: measure"
            )
        if self.measure and any(getattr(self.covariance, key, None) for key in ("mask", "randoms")):
            raise ValueError(
                "task: measure counts the footprint's pairs itself, so its covariance takes no "
                "mask or randoms"
            )
        if (self.source_nz.truth or self.lens_nz.truth) and not (
            self.synthetic and self.task != "forecast"
        ):
            raise ValueError("a truth needs synthetic: true, and a chain or a prediction")
        return self


def is_for_cosmology(content: Mapping[str, Any]) -> bool:
    """Say whether a configuration's keys are those of ``phenoz cosmo``, and not of a run."""
    return not content.keys() & {"wide", "deep", "spectra"} and bool(
        content.keys() & {"task", "model"}
    )


def load_cosmo_config(source: CosmoConfig | ConfigSource) -> CosmoConfig:
    """Return the configuration of an analysis."""
    return source if isinstance(source, CosmoConfig) else load(CosmoConfig, source, COSMO_PATH_KEYS)
