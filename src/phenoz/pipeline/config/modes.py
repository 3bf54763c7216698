"""The configuration of the modes."""

from typing import Any, Literal, Self

from pydantic import Field, FiniteFloat, model_validator

from phenoz.catalog.settings import FilePath
from phenoz.pipeline.config.types import PathSettings
from phenoz.settings import Settings

MAX_MODES = 200


class JacobianConfig(PathSettings):
    """A Jacobian and covariance from another code."""

    path: FilePath = Field(
        min_length=1, description="An .npz file with `jacobian`, `covariance` and `z_edges`."
    )


class ModesDataConfig(Settings):
    """The two-point analysis that the modes are for. The run's n(z) replaces the file's."""

    path: FilePath = Field(min_length=1, description="A twopoint FITS or sacc file.")
    model: Literal["des-y3-shear", "des-y3-maglim", "des-y6-3x2pt"] = Field(
        default="des-y6-3x2pt", description="As for `phenoz cosmo`."
    )
    statistics: str | list[str] | None = Field(default=None, description="As for `phenoz cosmo`.")
    cuts: dict[str, Any] = Field(default={}, description="As for `phenoz cosmo`.")
    parameters: dict[str, FiniteFloat] = Field(default={}, description="As for `phenoz cosmo`.")


class ModesConfig(Settings):
    """The compression of the ensemble to a few modes. `false` leaves it out."""

    max_chi2: float = Field(
        default=0.15,
        gt=0,
        allow_inf_nan=False,
        description="Keep as few modes as leave less than this χ², summed over bins.",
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
