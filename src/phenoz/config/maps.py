"""The configuration of maps that were trained elsewhere."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import Field, FiniteFloat, field_validator, model_validator

from phenoz.catalog.settings import FilePath
from phenoz.config.types import MAX_BINS, Side
from phenoz.settings import Settings
from phenoz.som.storage import weights_digest


class WeightsFile(Settings):
    """One map's cells, as the DES code saves them."""

    path: FilePath = Field(description="A .npy file of fluxes, with a row for each cell.")
    bands: list[str] = Field(description="The band of each of its columns, in the file's order.")
    shape: tuple[Side, Side] | None = Field(
        default=None, description="Rows and columns, if the map is not square."
    )
    zero_point: FiniteFloat | None = Field(
        default=None,
        gt=-100,
        lt=100,
        description="That of its fluxes: 30 for DES. Needed if the catalogue's is known.",
    )
    assignment: Literal["phenoz", "des"] = Field(
        default="phenoz",
        description="`des` assigns as the DES code does: no cap on S/N, and 41 scales.",
    )
    bin: int | None = Field(
        default=None,
        ge=0,
        description="The lens bin that it serves: from 1, or as `tomography.column` numbers it.",
    )
    check_fit: bool = Field(
        default=True, description="Refuse a map that fits much worse than a new one would."
    )
    sha256: str = Field(default="", description="The file's digest. By default, as it is now.")

    @model_validator(mode="before")
    @classmethod
    def _record_the_digest(cls, content: Any) -> Any:
        """Stages are keyed by their settings, so this keys them by the file's content."""
        if not isinstance(content, Mapping | cls):
            raise ValueError("give the file and its bands, as in {path: som.npy, bands: [r, i, z]}")
        if isinstance(content, Mapping) and "path" in content and not content.get("sha256"):
            return {**content, "sha256": weights_digest(str(content["path"]))}
        return content


WeightsFiles = Annotated[list[WeightsFile], Field(max_length=MAX_BINS)]


class WeightsConfig(Settings):
    """Maps to use in place of training."""

    wide: WeightsFiles = Field(
        default=[],
        description="A wide map trained elsewhere, or a list with one for each lens bin.",
    )
    deep: WeightsFiles = Field(default=[], description="The same for the deep map.")

    @field_validator("wide", "deep", mode="before")
    @classmethod
    def _accept_one_file(cls, value: Any) -> Any:
        return value if isinstance(value, list | tuple) else [] if value is None else [value]

    @field_validator("wide", "deep")
    @classmethod
    def _check_bins(cls, files: list[WeightsFile]) -> list[WeightsFile]:
        if len(files) > 1 and len({file.bin for file in files} - {None}) < len(files):
            raise ValueError("give each of several maps a bin of its own")
        return files
