"""The configuration of the errors."""

from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from phenoz.settings import Settings

Sigma = Annotated[float, Field(ge=0, le=1)]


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
    redshift_bias: Literal["cell", "catalog"] | None = Field(
        default="cell",
        description="Shift photometric catalogues by an amount of their own in each `cell` of "
        "magnitude and redshift, or together in each `catalog`; or `false`.",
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
