"""The configuration of the errors, of their compression to modes, and of where the work runs."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from phenoz.catalog.settings import FilePath
from phenoz.config.types import PathSettings, Preset
from phenoz.parallel import core_count
from phenoz.settings import Settings
from phenoz.simd.devices import Device

Sigma = Annotated[float, Field(ge=0, le=1)]

MAX_MODES = 200


class ZeroPointConfig(Settings):
    """The deep fields' zero points, relative to one of them."""

    reference: str | int | None = Field(
        default=None,
        description="The field that stays fixed. By default, that with most redshifts.",
    )
    sigma: dict[str, Sigma] = Field(
        default={},
        description="Their error in magnitudes, by band. By default DES's: 0.055 in u, 0.008 in "
        "J, H and K, and 0.005 in any other.",
    )


class UncertaintyConfig(Settings):
    """The ensemble of n(z)."""

    method: Literal["response", "3sdir"] = Field(
        default="response",
        description="For shot noise and sample variance: `response`, or `3sdir` as published.",
    )
    realizations: int = Field(
        default=10_000,
        ge=0,
        le=10**11,
        description="The draws in all, at least 10. With 0 there are no errors.",
    )
    points: int = Field(
        default=100,
        ge=4,
        le=10_000,
        description="The points, at least 4, of the hypercube of zero points and redshift biases.",
    )
    zero_points: ZeroPointConfig | None = Field(
        default=ZeroPointConfig(), description="`false` if the deep fields share exact zero points."
    )
    redshift_bias: Literal["measured", "cell", "catalog"] | None = Field(
        default="measured",
        description="Shift photometric catalogues by what the spectra leave unknown of their "
        "`measured` bias; by their scatter, in each `cell` of magnitude and redshift or together "
        "in each `catalog`; or `false`. Where no bias is subtracted, `measured` means `cell`.",
    )
    retrained_maps: int = Field(
        default=3, ge=0, le=100, description="Further deep maps, for the scatter between maps."
    )

    @field_validator("zero_points", "redshift_bias", mode="before")
    @classmethod
    def _accept_a_switch(cls, value: Any, info: Any) -> Any:
        if isinstance(value, bool):
            return cls.model_fields[info.field_name].default if value else None
        return value

    @field_validator("method", mode="before")
    @classmethod
    def _accept_any_case(cls, value: Any) -> Any:
        return value.lower() if isinstance(value, str) else value

    @field_validator("realizations")
    @classmethod
    def _refuse_too_few(cls, count: int) -> int:
        if 0 < count < 10:
            raise ValueError("errors need at least 10 draws; 0 leaves them out")
        return count


class BlendingConfig(PathSettings):
    """Image simulations of the source bins, which correct n(z) for blending and give m."""

    path: FilePath = Field(
        min_length=1,
        description="Their measurements: DES Y6's `N_gamma_alpha` HDF5 file, or an .npz file with "
        "the arrays of `phenoz.uncertainty.ImageSimulations`.",
    )


class JacobianConfig(PathSettings):
    """A Jacobian and covariance from another code."""

    path: FilePath = Field(
        min_length=1,
        description="An .npz file from your own code. `z_edges` is any grid that holds 98% of "
        "each bin. `jacobian`, of shape (points, bins, intervals), is the data vector's "
        "derivative by the *probability* in each interval, which is that by the density divided "
        "by the interval's width. `covariance` is the data vector's, after scale cuts. A Jacobian "
        "gives only the linear χ², so a lens run warns.",
    )


class ModesDataConfig(Settings):
    """The two-point analysis that the modes are for. The run's n(z) replaces the file's."""

    path: FilePath = Field(
        min_length=1,
        description="A twopoint FITS or sacc file, which gives the angles, the covariance and the "
        "other sample. It must have as many bins as the run. Without the extra `cosmo`, the modes "
        "are skipped. A lens bin that the cuts leave out gets its principal components.",
    )
    model: Preset = Field(default="des-y6-3x2pt", description="As for `phenoz cosmo`.")
    statistics: str | list[str] | None = Field(default=None, description="As for `phenoz cosmo`.")
    cuts: dict[str, Any] = Field(default={}, description="As for `phenoz cosmo`.")
    parameters: dict[str, FiniteFloat] = Field(default={}, description="As for `phenoz cosmo`.")


class ModesConfig(Settings):
    """The compression of the ensemble to a few modes. `false` leaves it out."""

    max_chi2: float = Field(
        default=0.15,
        gt=0,
        allow_inf_nan=False,
        description="Keep the fewest modes that leave out less than this χ², summed over bins.",
    )
    criterion: Literal["nonlinear", "linear"] = Field(
        default="nonlinear", description="Which χ² that is: the true, `nonlinear` one, or `linear`."
    )
    count: int | None = Field(
        default=None,
        ge=1,
        le=MAX_MODES,
        description="Keep this many modes instead: for each bin or, if joint, in all.",
    )
    joint: bool | None = Field(
        default=None,
        description="Whether a mode moves all the bins. By default, for sources but not lenses.",
    )
    area_deg2: float | None = Field(
        default=None,
        gt=0,
        le=41253,
        description="The area of the survey that the modes are for. By default `wide.area_deg2`, "
        "or else DES Y6's.",
    )
    data: ModesDataConfig | None = None
    jacobian: JacobianConfig | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = [key for key in ("area_deg2", "data", "jacobian") if getattr(self, key)]
        if len(given) > 1:
            raise ValueError(f"{' and '.join(given)} each describe the survey; keep one of them")
        return self


class ComputeConfig(Settings):
    """Where the work runs. No result depends on this, except how a GPU resamples draws."""

    engine: Literal["local", "dask", "mpi"] = Field(
        default="local",
        description="Threads on this machine, a Dask cluster, or the ranks of an MPI job. MPI "
        "with one rank warns, and uses threads. Several ranks with another engine, or "
        "a launcher that does not match mpi4py's library, are an error.",
    )
    scheduler: str | None = Field(
        default=None,
        min_length=1,
        description="The address of a Dask scheduler, which is joined and left running. A host "
        "that drops off holds the run up for Dask's TCP timeout, 30 seconds by "
        "default. Without a scheduler, workers start on 127.0.0.1, with TLS keys made "
        "for the run and no dashboard.",
    )
    scheduler_file: str | None = Field(
        default=None, description="The file in which a Dask scheduler wrote its address."
    )
    device: Device = Field(
        default="auto",
        description="Where kernels run. `auto` takes a worker's GPU for 50,000 galaxies or 20,000 "
        "draws at once, if a trial kernel runs on it. `gpu` stops the run if there "
        "is none. A GPU takes maps of up to 16,384 cells and 64 bands; and `response` "
        "draws, with up to 1,024 slices and 63 nuisance parameters in a fit.",
    )
    workers: int | None = Field(
        default=None,
        ge=1,
        le=4096,
        description="By default, one per core. With a scheduler, the number to wait for, by "
        "default one, for up to ten minutes; workers that join later are used too. "
        "MPI uses every rank but the first.",
    )
    chunk_rows: int = Field(
        default=250_000, ge=1, le=10_000_000, description="The rows that a worker holds at a time."
    )

    @model_validator(mode="after")
    def _one_scheduler(self) -> Self:
        if self.scheduler and self.scheduler_file:
            raise ValueError("give scheduler or scheduler_file, not both")
        if (self.scheduler or self.scheduler_file) and self.engine != "dask":
            raise ValueError(f"a scheduler needs engine: dask, not {self.engine}")
        return self

    @property
    def worker_count(self) -> int:
        """The number of tasks to run at once on this machine."""
        return self.workers or core_count()
