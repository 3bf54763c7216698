"""The configuration of clustering redshifts."""

from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, Field, FiniteFloat, field_validator, model_validator

from phenoz.arrays import FloatArray
from phenoz.catalog.settings import FilePath, TablePath, TableSettings
from phenoz.config.types import increasing
from phenoz.errors import InputError
from phenoz.settings import Settings

MAX_SLICES = 200
_POSITION = "The columns or expressions of RA and Dec, in degrees or in the unit declared."
#: The keys that may stand beside `measurements`.
_FILE_KEYS = {"name", "measurements", "prefix", "bias", "magnification"}

Sigma = Annotated[FiniteFloat, Field(ge=0)]
Separation = Annotated[float, Field(ge=0.05, le=50)]

MAX_REFERENCES, MAX_TERMS = 8, 10


class RandomsConfig(TableSettings):
    """Random points that follow a sample's footprint."""

    position: tuple[str, str] = Field(default=("ra", "dec"), description=_POSITION)
    weight: str | None = Field(default=None, description="A column or expression of weights.")


class ReferenceRandomsConfig(RandomsConfig):
    """Random points that follow the reference sample's footprint and completeness."""

    redshift: str | None = Field(
        default=None,
        description="Their redshift column. If left out, the reference's; null if they have none, "
        "and the footprint is the same at every redshift.",
    )


class SlicesConfig(Settings):
    """Redshift slices of one width."""

    z_min: float = Field(ge=0.01, le=6, description="The lower end of the first slice.")
    z_max: float = Field(ge=0.01, le=6, description="The upper end of the last.")
    width: float = Field(default=0.05, ge=0.01, le=0.5, description="A slice's width.")

    @property
    def edges(self) -> FloatArray:
        """The slices' edges in redshift, of shape (slices + 1,)."""
        count = round((self.z_max - self.z_min) / self.width)
        return np.linspace(self.z_min, self.z_max, count + 1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = (self.z_max - self.z_min) / self.width
        if abs(count - round(count)) > 1e-3 or not 2 <= round(count) <= MAX_SLICES:
            raise ValueError(
                f"z_min to z_max must hold a whole number of slices, from 2 to {MAX_SLICES}, "
                f"not {count:.4g}. Change z_max or width."
            )
        return self


class ReferenceConfig(TableSettings):
    """A catalogue of galaxies with spectra, or its cross-correlations, measured elsewhere."""

    name: str = Field(
        default="reference",
        pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,63}$",
        description="Its name in the report and in file names: letters, digits, `_` and `-`.",
    )
    measurements: FilePath | None = Field(
        default=None,
        min_length=1,
        description="An [.npz file of measurements](clustering.md), in place of `path`. It may "
        "also hold `scales`; `z_nz` (points) and `nz` (slices, points), each slice's true density "
        "in place of a top hat; `sys_sigma` (bins, terms), as for `systematics`, where 0 leaves a "
        "term out; `alpha_ref_prior` (2) or (slices, 2), the mean and sigma of the reference's "
        "magnification, or else `alpha_ref`, rows of z, mean and sigma that are interpolated and "
        "held at the ends; and `alpha_bin_prior` (bins, 2), which may be named `alpha_lens_prior` "
        "or `alpha_source_prior` and may lack the prefix. `format_version` is 1 and takes no "
        "prefix. `nz_sompz` is ignored, and any other name is an error.",
    )
    prefix: str = Field(
        default="", description="Where that file holds several references, this one's, as `boss_`."
    )
    path: TablePath | None = Field(  # type: ignore[assignment]
        default=None, description="The catalogue: a file, a glob or a folder."
    )
    position: tuple[str, str] = Field(default=("ra", "dec"), description=_POSITION)
    redshift: str | None = Field(default=None, description="The redshift column.")
    weight: str | None = Field(default=None, description="A column or expression of weights.")
    randoms: ReferenceRandomsConfig | None = Field(
        default=None, description="Its random points, best 5 to 10 for each galaxy."
    )
    slices: SlicesConfig | None = Field(default=None, description="Its redshift slices.")
    scales: Annotated[tuple[Separation, Separation], AfterValidator(increasing)] = Field(
        default=(1.5, 5.0), description="The range of transverse separation, in comoving Mpc."
    )
    patches: int | None = Field(
        default=None,
        ge=20,
        le=1000,
        description="Jackknife patches. By default 150, or as many as the footprint has room for.",
    )
    bias: tuple[Annotated[FiniteFloat, Field(gt=0)], Sigma] | None = Field(
        default=None,
        description="The mean and sigma of its linear bias in every slice. By default, each "
        "slice's is measured from its autocorrelation, or is the file's.",
    )
    magnification: tuple[FiniteFloat, Sigma] | None = Field(
        default=None,
        description="The mean and sigma of its magnification coefficient, in place of any in the "
        "file of measurements.",
    )

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if (self.measurements is None) == (self.path is None):
            raise ValueError("give either path, for a catalogue, or measurements, for an .npz file")
        if self.measurements is not None:
            fields = type(self).model_fields
            unused = [key for key in fields if getattr(self, key) != fields[key].default]
            if unused := [key for key in unused if key not in _FILE_KEYS]:
                raise ValueError(f"remove {', '.join(unused)}: measurements are used as they are")
        elif self.prefix:
            raise ValueError("prefix goes with measurements, and not with path")
        elif lacking := [k for k in ("redshift", "randoms", "slices") if getattr(self, k) is None]:
            raise ValueError(f"a reference catalogue also needs {' and '.join(lacking)}")
        return self

    @model_validator(mode="after")
    def _name_redshift_of_randoms(self) -> Self:
        randoms = self.randoms
        if randoms is not None and "redshift" not in randoms.model_fields_set:
            # Settled here, so that a dump of these settings means the same when it is read back.
            named = randoms.model_copy(update={"redshift": self.redshift})
            object.__setattr__(self, "randoms", named)
        return self


class ClusteringConfig(Settings):
    """Cross-correlations with reference samples, which sharpen the ensemble."""

    references: list[ReferenceConfig] = Field(min_length=1, max_length=MAX_REFERENCES)
    position: tuple[str, str] = Field(
        default=("ra", "dec"),
        description="The wide sample's RA and Dec, in degrees or in the unit declared.",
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
