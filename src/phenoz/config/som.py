"""The configuration of maps that were trained elsewhere, and reading them."""

import hashlib
from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    FiniteFloat,
    PlainSerializer,
    PlainValidator,
    ValidationInfo,
    field_validator,
    model_validator,
)

from phenoz.catalog.settings import FilePath
from phenoz.config.types import MAX_BINS, Side
from phenoz.errors import InputError
from phenoz.photometry import same_bands
from phenoz.settings import Settings, is_recorded
from phenoz.som import SOM, SOMF
from phenoz.som.storage import weights_digest


def _checked_map(som: Any, info: ValidationInfo) -> SOM | str:
    """A finished run's configuration keeps only the map's description."""
    if isinstance(som, str) and is_recorded(info):
        return som
    if not isinstance(som, SOM):
        raise ValueError("this takes a SOM, from Python. Name a file under path")
    if not isinstance(som.metric, SOMF):
        raise ValueError("only a SOMF map can be used, since its cells hold fluxes")
    return som


def _describe_map(som: SOM | str) -> str:
    return som if isinstance(som, str) else f"{som.shape[0]} x {som.shape[1]} cells in memory"


class WeightsFile(Settings):
    """One map's cells, in a file of the DES code or of phenoz, or in a `SOM` from Python."""

    path: FilePath = Field(
        default="",
        description="A .npy file of fluxes, with a row for each cell, or a run's own .npz map. "
        "Such a map must lie outside this run's output folder. "
        "`uncertainty.retrained_maps` still trains further deep maps of its shape.",
    )
    map: Annotated[
        Any, PlainValidator(_checked_map), PlainSerializer(_describe_map, when_used="unless-none")
    ] = Field(
        default=None,
        description="From Python, a `SOM` in place of `path`. It has its own `bands` and `shape`.",
    )
    bands: list[str] = Field(
        description="The band of each of its columns, in the file's order. An .npz map has them."
    )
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
        description="The lens bin that it serves: from 1, or as `tomography.column` numbers it. A "
        "single map without it serves all the bins.",
    )
    check_fit: bool = Field(
        default=True, description="Refuse a map that fits much worse than a new one would."
    )
    sha256: str = Field(default="", description="The file's digest. By default, as it is now.")

    @property
    def title(self) -> str:
        """What messages call the map."""
        return self.path or f"the map of {_describe_map(self.map)}"

    @property
    def is_ours(self) -> bool:
        """Whether the file is one that phenoz saved, which has its bands, shape and unit."""
        return self.path.endswith(".npz")

    def read(self) -> SOM:
        """Return the map as it is stored: in its own units, and in the order of `bands`.

        Raises
        ------
        InputError
            If the file cannot be read, or is not the one whose `sha256` was taken.
        """
        if isinstance(self.map, SOM):
            som = self.map
            return SOM(som.weights, shape=som.shape, metric=som.metric, bands=self.bands)
        if not self.path:
            raise InputError(f"{self.title} was not saved with the run's configuration.")
        if weights_digest(self.path) != self.sha256:
            raise InputError(
                f"{self.path} has changed since its sha256 was taken. "
                "Restore the file, or leave that key out."
            )
        if not self.is_ours:
            return SOM.from_des(self.path, bands=self.bands, shape=self.shape)
        som = SOM.load(self.path)
        if not isinstance(som.metric, SOMF):
            raise InputError(f"{self.path} is a χ² map, and only a SOMF map's cells hold fluxes.")
        alike = same_bands(som.bands or self.bands, self.bands, in_order=True)
        if not alike or self.shape not in (None, som.shape):
            raise InputError(
                f"{self.path} has the bands {som.bands} and the shape {som.shape}. "
                "Leave those two keys out."
            )
        return SOM(som.weights, shape=som.shape, metric=som.metric, bands=self.bands)

    @model_validator(mode="before")
    @classmethod
    def _describe_the_content(cls, content: Any) -> Any:
        """Stages are keyed by their settings, so the digest keys them by the map's content."""
        if isinstance(content, cls):
            return content
        if not isinstance(content, Mapping):
            raise ValueError("give the file and its bands, as in {path: som.npy, bands: [r, i, z]}")
        content = {
            k: v for k, v in content.items() if k not in ("path", "map") or v not in (None, "")
        }
        if ("path" in content) == ("map" in content):
            raise ValueError("give either path, for a .npy file, or map, for a SOM from Python")
        if isinstance(som := content.get("map"), SOM):
            digest = hashlib.sha256(som.weights.tobytes()).hexdigest()
            bands = {"bands": list(som.bands)} if som.bands else {}
            return {"shape": som.shape, **bands, **content, "sha256": digest}
        if "bands" not in content and (path := str(content.get("path"))).endswith(".npz"):
            content["bands"] = SOM.load(path).bands
        if "path" in content and not content.get("sha256"):
            return {**content, "sha256": weights_digest(str(content["path"]))}
        return content

    @model_validator(mode="after")
    def _check_against_the_map(self) -> Self:
        if isinstance(som := self.map, SOM):
            if self.shape not in (None, som.shape):
                raise ValueError(f"the map's shape is {som.shape}. Remove shape")
            if not same_bands(som.bands or self.bands, self.bands, in_order=True):
                raise ValueError(f"the map's bands are {list(som.bands or ())}. Remove bands")
        return self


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

    metric: Literal["somf", "chi2"] = Field(
        default="somf", description="`somf` for SOMF, or `chi2` for the DES Y3 map."
    )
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
