"""The configuration of a lens sample's selection."""

from typing import Any

from pydantic import Field, FiniteFloat, field_validator

from phenoz.pipeline.config.types import MAX_BINS, Side
from phenoz.settings import Settings


class MagnitudeCutConfig(Settings):
    """bright < magnitude < intercept + slope × photo-z."""

    band: str = Field(default="i", description="The band that is cut.")
    bright: FiniteFloat = Field(default=17.5, description="The bright limit.")
    intercept: FiniteFloat = Field(default=18.0, description="The faint limit at a photo-z of 0.")
    slope: FiniteFloat = Field(default=4.0, description="Its rise per unit of photo-z.")


class StarCutConfig(Settings):
    """Keeps z − W1 > slope × (r − z) + intercept."""

    w1_mag: str = Field(
        description="A column or expression of W1 AB magnitudes. Objects without one are kept."
    )
    lines: list[tuple[FiniteFloat, FiniteFloat]] = Field(
        min_length=1,
        max_length=MAX_BINS,
        description="A [slope, intercept] for each bin, or one for all.",
    )
    bands: tuple[str, str] = Field(default=("r", "z"), description="The bands called r and z.")

    @field_validator("lines", mode="before")
    @classmethod
    def _accept_one_line(cls, value: Any) -> Any:
        is_pair = isinstance(value, list) and not any(isinstance(v, list | tuple) for v in value)
        return [value] if is_pair else value


class CleaningConfig(Settings):
    """Removes the cells of a map in which the photo-z is unreliable."""

    photo_z_err: str | None = Field(default=None, description="The column of photo-z errors.")
    second_photo_z: str | None = Field(
        default=None, description="The column of another estimate, such as a posterior draw."
    )
    shape: tuple[Side, Side] | None = Field(
        default=None, description="Rows and columns. By default 32 × 32, or 50 galaxies a cell."
    )
    threshold: FiniteFloat = Field(
        default=3.0, description="The score above which a cell may go, in robust deviations."
    )
    max_fraction: float = Field(
        default=0.024, ge=0, le=0.5, description="The largest share of galaxies to remove."
    )
    min_galaxies: int = Field(default=20, ge=2, description="Cells with fewer are not judged.")


class SelectionConfig(Settings):
    """Cuts on a lens sample and its injections, as for MagLim++. Each step is optional."""

    magnitude: MagnitudeCutConfig | None = None
    stars: StarCutConfig | None = None
    cleaning: CleaningConfig | None = None

    @property
    def bands(self) -> list[str]:
        """The bands whose magnitudes the cuts use."""
        cut = [self.magnitude.band] if self.magnitude else []
        return cut + list(self.stars.bands if self.stars else ())
