"""The configuration of clustering redshifts."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, FiniteFloat, field_validator, model_validator

from phenoz.errors import InputError
from phenoz.pipeline.config.references import RandomsConfig, ReferenceConfig, Sigma
from phenoz.settings import Settings

MAX_REFERENCES, MAX_TERMS = 8, 10


class ClusteringConfig(Settings):
    """Cross-correlations with reference samples, which sharpen the ensemble."""

    references: list[ReferenceConfig] = Field(min_length=1, max_length=MAX_REFERENCES)
    position: tuple[str, str] = Field(
        default=("ra", "dec"),
        description="The wide sample's right ascension and declination, in degrees.",
    )
    randoms: RandomsConfig | None = Field(
        default=None, description="Random points that follow the wide sample's footprint."
    )
    method: Literal["tempered", "importance"] = Field(
        default="tempered",
        description="The `tempered` sampler, or the paper's `importance` sampling of all the "
        "`uncertainty.realizations`.",
    )
    effective_samples: int = Field(
        default=1000,
        ge=100,
        le=20_000,
        description="What every bin's mean redshift must reach, or the run stops.",
    )
    systematics: Annotated[list[Sigma], Field(min_length=1, max_length=MAX_TERMS)] | None = Field(
        default=None,
        description="The sigma of each Legendre term, from order 0. By default the measurements' "
        "own, or else 1, 0.34, 0.19 and 0.06.",
    )
    magnification: list[tuple[FiniteFloat, Sigma]] | None = Field(
        default=None,
        description="The mean and sigma of each bin's magnification coefficient. By default the "
        "measurements' own, or else 0 and 2.",
    )
    bias_errors: bool = Field(
        default=True, description="Whether the errors on the reference samples' bias count."
    )

    def require_bins(self, bins: int) -> None:
        """Raise `InputError` unless the settings suit a run of this many bins."""
        if self.magnification is not None and len(self.magnification) != bins:
            raise InputError(
                f"clustering.magnification has {len(self.magnification)} entries. Give a mean and "
                f"a sigma for each of the {bins} bins."
            )

    @field_validator("references", mode="before")
    @classmethod
    def _accept_one(cls, value: Any) -> Any:
        return [value] if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        names = [reference.name.lower() for reference in self.references]
        if len(set(names)) < len(names):
            raise ValueError("give each of the references a name of its own")
        if self.systematics and self.systematics[0] == 0:
            raise ValueError("the first of systematics stands for the galaxy bias: it cannot be 0")
        return self
