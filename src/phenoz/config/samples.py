"""The configuration of the deep sample, its redshift catalogues and the cuts on lenses.

The injections, the spectra and a catalogue for ``phenoz assign`` take the keys that they lack from
the wide sample's, by the rules at the end of this file.
"""

from collections.abc import Mapping
from math import nan
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Discriminator, Field, FiniteFloat, Tag, field_validator, model_validator

from phenoz.catalog import CatalogSettings, MemoryTable, TableSettings
from phenoz.catalog.settings import ERROR_KEYS, VALUE_KEYS, TablePath
from phenoz.config.types import MAX_BINS, Area, Edges, Interval, Side, by_kind, increasing
from phenoz.errors import InputError
from phenoz.photometry import band_places
from phenoz.settings import Settings

MAX_CATALOGS = 64

#: Keys that a catalogue may lack, and must then set to null.
OPTIONAL_KEYS = ("select", "weight", "response", "ebv")
LAYOUT_KEYS = ("group", "columns", "index")


class DensityConfig(Settings):
    """A whole p(z) per galaxy."""

    column: str = Field(
        description="A vector column of p(z) at evenly spaced redshifts. A row that is all zero, "
        "or has a NaN or a negative entry, keeps its point redshift."
    )
    z_range: tuple[Annotated[float, Field(ge=0)], Annotated[float, Field(gt=0, le=20)]] = Field(
        description="The redshifts of its first and last entries."
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        increasing(self.z_range)
        return self


class RedshiftFaultsConfig(Settings):
    """What is known of the redshifts that failed or are wrong."""

    targeted: str | None = Field(
        default=None,
        description="An expression that is true for rows whose redshift was attempted. Those "
        "without one, or that a catalogue's `select` rejects, are failures. A "
        "redshift from another catalogue cancels a failure.",
    )
    complete: bool | None = Field(
        default=None,
        description="`true` if no redshift failed for reasons that depend on redshift. It "
        "overrides `targeted`.",
    )
    wrong_fraction: float | None = Field(
        default=None,
        ge=0,
        le=0.2,
        description="The share of the redshifts that are wrong, up to 0.2. By default it is "
        "measured.",
    )


class RedshiftCatalogConfig(RedshiftFaultsConfig, TableSettings):
    """One catalogue of redshifts."""

    path: TablePath | None = Field(  # type: ignore[assignment]
        default=None, description="A file, a glob or a folder. By default, the deep catalogue."
    )
    name: str | None = Field(default=None, description="Its name in the report.")
    redshift: str = Field(
        description="The redshift column: NaN or negative where unknown. A galaxy's repeated "
        "redshifts give their middle value if they agree to 0.005 (1 + z), and "
        "otherwise none. `deep.missing` applies here too."
    )
    kind: Literal["spectroscopic", "photometric"] = Field(
        description="`spectroscopic`, or `photometric` to be tested against the spectra."
    )
    id: str | None = Field(default=None, description="Match by this column of deep IDs.")
    position: tuple[str, str] | None = Field(
        default=None,
        description="Or match each row to the nearest deep galaxy, by these columns of RA and Dec.",
    )
    radius: float = Field(default=0.75, gt=0, le=10, description="For `position`, in arcseconds.")
    fields: list[str | int] | None = Field(
        default=None, description="Use it only in these deep fields."
    )
    magnitude: Interval | None = Field(
        default=None, description="Use it only in this range of `deep.magnitude_band`."
    )
    bins: list[Annotated[int, Field(ge=1)]] | None = Field(
        default=None,
        description="Use it only for these bins of `tomography.column`, from 1. Other kinds of "
        "bins share one redshift sample.",
    )

    @property
    def title(self) -> str:
        """The name, or else one made from the file and column."""
        place = self.path.description if isinstance(self.path, MemoryTable) else self.path
        return self.name or (f"{Path(place).name}: " if place else "") + self.redshift

    @model_validator(mode="after")
    def _check_match(self) -> Self:
        keys = (self.id is not None) + (self.position is not None)
        if self.path is None and keys:
            raise ValueError("id and position go with path; a file needs no matching to itself")
        if self.path is not None and keys != 1:
            raise ValueError("say how its rows match the galaxies, with id or with position")
        return self


Areas = Annotated[
    Annotated[Area, Tag("[scalar]")] | Annotated[dict[str | int, Area], Tag("[mapping]")],
    Discriminator(by_kind),
]


class DeepConfig(RedshiftFaultsConfig, CatalogSettings):
    """Galaxies with more bands and less noise, some of them with redshifts."""

    #: The section's name in a configuration, for messages.
    key: ClassVar[str] = "deep"

    redshift: (
        Annotated[
            Annotated[str, Tag("[scalar]")]
            | Annotated[
                list[RedshiftCatalogConfig],
                Field(min_length=1, max_length=MAX_CATALOGS),
                Tag("[list]"),
            ],
            Discriminator(
                by_kind,
                custom_error_type="redshift",
                custom_error_message="Give a column, or a list whose entries start with a dash",
            ),
        ]
        | None
    ) = Field(
        default=None,
        description="The redshift column, or a list of catalogues, best first. NaN, negative "
        "values and values of 9 or more are unknown. A value that many unlike "
        "galaxies share is refused.",
    )
    redshift_pdf: DensityConfig | None = Field(
        default=None,
        description="A whole p(z), used where it is given in place of the point redshift, unless "
        "that is from a listed spectroscopic catalogue.",
    )
    area_deg2: Areas | None = Field(
        default=None,
        description="The area, or a mapping by `field`; `.inf` for galaxies drawn from the wide "
        "sample's own sky. With `position` it may be left out, and is measured. A "
        "deep field's stated area is refused if it is over 3 times the measured one, "
        "or under a tenth of it. A field of spectra with under 8 positions keeps its "
        "stated area.",
    )
    field: str | None = Field(
        default=None, description="The column that names each galaxy's deep field."
    )
    position: tuple[str, str] | None = Field(
        default=None,
        description="The columns of RA and Dec, in degrees or as declared.",
    )
    magnitude_band: str | None = Field(
        default=None,
        description="The band for limits and figures by magnitude: i, or the middle one.",
    )
    galaxy_bias: float = Field(
        default=1.5, ge=0, le=10, description="The galaxies' linear bias, for sample variance."
    )
    times_injected: str | None = Field(
        default=None,
        description="The column that counts each galaxy's injections, undetected ones too.",
    )

    @property
    def catalogs(self) -> list[RedshiftCatalogConfig]:
        """The redshift catalogues, best first. A bare column counts as one of spectra.

        `complete` and `wrong_fraction` are the deep catalogue's, where they lack their own.
        """
        listed = self.redshift or []
        if isinstance(listed, str):
            listed = [RedshiftCatalogConfig(redshift=listed, kind="spectroscopic")]
        shared = {"complete": self.complete, "wrong_fraction": self.wrong_fraction}
        return [
            each.model_copy(update={k: v for k, v in shared.items() if getattr(each, k) is None})
            for each in listed
        ]

    @property
    def areas(self) -> dict[str, float]:
        """Each field's area, by name; NaN if it is left to be measured."""
        given = self.area_deg2 if isinstance(self.area_deg2, dict) else {self.key: self.area_deg2}
        return {str(name): area or nan for name, area in given.items()}

    def catalog_table(self, index: int) -> TableSettings:
        """Return the table of a redshift catalogue, which may be the deep catalogue's own."""
        catalog = self.catalogs[index]
        keys = {key: getattr(catalog, key) for key in TableSettings.model_fields}
        if catalog.path is None:
            keys |= {key: getattr(self, key) for key in ("path", "group", "columns")}
            keys["added_columns"] = catalog.added_columns or self.added_columns
        return TableSettings.model_validate(keys | {"missing": [*self.missing, *catalog.missing]})

    def catalog_key(self, index: int) -> str:
        """Return the place of a redshift catalogue in the configuration, for messages."""
        return f"{self.key}.redshift" + f"[{index}]" * isinstance(self.redshift, list)

    @model_validator(mode="after")
    def _check_deep(self) -> Self:
        if self.redshift is None and self.redshift_pdf is None:
            raise ValueError("name the redshift column with redshift:")
        if self.area_deg2 is None and self.position is None:
            raise ValueError(
                "sample variance needs area_deg2, or position from which to measure it"
            )
        if self.area_deg2 is not None and isinstance(self.area_deg2, dict) != (
            self.field is not None
        ):
            raise ValueError("field: and a mapping of area_deg2 by field go together")
        if self.magnitude_band and not band_places(self.bands, [self.magnitude_band]):
            raise ValueError(f"magnitude_band must be one of bands, {self.bands}")
        return self

    @model_validator(mode="after")
    def _check_catalogs(self) -> Self:
        for index, catalog in enumerate(self.catalogs):
            for key in ("id", "position"):
                if getattr(catalog, key) is not None and getattr(self, key) is None:
                    raise ValueError(
                        f"redshift[{index}] matches by {key}, so set {self.key}.{key} too"
                    )
            for name in catalog.fields or []:
                if self.field is None or (self.area_deg2 and str(name) not in self.areas):
                    raise ValueError(
                        f'redshift[{index}].fields: "{name}" is not a field in {self.key}.area_deg2'
                    )
        return self


class SpectraConfig(DeepConfig):
    """Galaxies with redshifts in the survey's own bands, in place of `deep` and `injections`.

    It takes the keys of `deep`, but for `times_injected`. Columns default to the wide sample's.
    With `position`, measured areas replace any stated ones, except those that are `.inf`.
    """

    key: ClassVar[str] = "spectra"

    @model_validator(mode="after")
    def _check_spectra(self) -> Self:
        if self.times_injected is not None:
            raise ValueError("times_injected is for a deep catalogue; spectra are not injected")
        return self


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


def for_injections(
    given: Mapping[str, Any], wide: Mapping[str, Any], deep: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill in the injections' keys. In the deep file itself, they share its layout."""
    content = _with_photometry(given, wide)
    if not _same_table(given, deep):
        return content
    for key in ("weight", "response"):  # The deep galaxy's weight must not count twice.
        if key not in given and deep.get(key) == content.get(key):
            content.pop(key, None)
    layout = {key: deep[key] for key in (*LAYOUT_KEYS, "added_columns") if key in deep}
    return content if "group" in given and given["group"] != deep.get("group") else layout | content


def for_spectra(given: Mapping[str, Any], wide: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the spectra's keys. In the wide file itself, they share its layout."""
    layout = {key: wide[key] for key in (*LAYOUT_KEYS, "added_columns") if key in wide}
    same_table = _same_table(given, wide) and given.get("group") in (None, wide.get("group"))
    return (layout if same_table else {}) | _with_photometry(given, wide)


def for_further_catalog(given: Mapping[str, Any], wide: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the keys of a catalogue that is read as the wide sample was."""
    also = (*LAYOUT_KEYS, "id", "check_photometry")
    return {key: wide[key] for key in also if key in wide} | _with_photometry(given, wide)


def _same_table(first: Mapping[str, Any], second: Mapping[str, Any]) -> bool:
    one, other = (
        section.get("path") if section.get("table") is None else section["table"]
        for section in (first, second)
    )
    if all(place is None or isinstance(place, str | PathLike) for place in (one, other)):
        return bool(one == other)
    try:
        return one is other or MemoryTable.from_table(one) == MemoryTable.from_table(other)
    except InputError:  # One is a file, or a fault that its own section reports.
        return False


def _with_photometry(given: Mapping[str, Any], wide: Mapping[str, Any]) -> dict[str, Any]:
    shared = ["bands", "missing", "nan_means", *OPTIONAL_KEYS]
    if given.get("ebv", True) is not None:
        shared.append("extinction")
    if not any(key in given for key in VALUE_KEYS):
        shared += VALUE_KEYS
    if all(wide.get(key) for key in VALUE_KEYS if given.get(key)):  # Both in flux, or both in mag.
        shared += ["zero_point", "vector_bands", "softening"]
        shared += [] if any(key in given for key in ERROR_KEYS) else [*ERROR_KEYS, "mag_limit"]
    taken = {key: wide[key] for key in shared if key in wide and key not in given}
    if given.get("bands", wide.get("bands")) != wide.get("bands"):
        for key in (*VALUE_KEYS, *ERROR_KEYS, "mag_limit"):
            by_name = key == "depth" or "{band}" in str(taken.get(key)).lower()
            if taken.get(key) and not by_name and "vector_bands" not in taken:
                raise InputError(f"a catalogue with bands of its own needs its own {key} too")
    return {**taken, **given}


MAX_REGION_COLUMNS = 8
DEFAULT_BINS = 4


class WideConfig(CatalogSettings):
    """The sample whose n(z) is wanted."""

    area_deg2: Area | None = Field(
        default=None,
        allow_inf_nan=False,
        description="The survey's area, for each bin's effective density, (Σw)² / Σw² per square "
        "arcminute.",
    )
    shapes: tuple[str, str] | None = Field(
        default=None,
        description="The two ellipticity columns, for each bin's shape noise per component: "
        "√(Σw²(e1² + e2²) / 2Σw²) over the mean response.",
    )
    regions: list[str] = Field(
        default=[],
        max_length=MAX_REGION_COLUMNS,
        description="Columns or expressions, such as a depth or a patch, to give n(z) by.",
    )

    truth: str | None = Field(
        default=None,
        description="A column of true redshifts, to score the run with. Nothing else reads it. "
        "Rows where it is NaN or negative are left out of the score.",
    )

    @field_validator("regions", mode="before")
    @classmethod
    def _accept_one_column(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class InjectionConfig(CatalogSettings):
    """Deep galaxies as the wide survey sees them. Columns default to the wide sample's."""

    deep_id: str | None = Field(
        default=None,
        description="The column of deep IDs. Not needed where this is the deep file itself.",
    )
    times_injected: str | Annotated[int, Field(ge=1)] | None = Field(
        default=None,
        description="How often each row's galaxy was injected: a column or a number. By default, "
        "the number of rows with its ID, undetected and unselected ones included. An "
        "injection weighs weight × response / times injected, times its deep galaxy's "
        "`weight`.",
    )
    detected: str | None = Field(
        default=None, description="An expression that is true for a detection."
    )


class TomographyConfig(Settings):
    """How galaxies are put in bins."""

    count: int | None = Field(
        default=None,
        ge=1,
        le=MAX_BINS,
        description="How many bins to make, with equal numbers of galaxies. The default is 4.",
    )
    edges: Edges | None = Field(
        default=None,
        description="Redshift edges for the bins or, with `column`, edges in that column.",
    )
    column: str | None = Field(
        default=None,
        description="A photo-z column with `edges`, or a column of bin numbers.",
    )
    labels: list[int | str] | None = Field(
        default=None,
        min_length=1,
        max_length=MAX_BINS,
        description="The values of `column` that are bins, in order. By default, every whole "
        "number from 0 or 1 to the largest; negative is no bin.",
    )
    out_of_fold: bool = Field(
        default=False,
        description="`true` states that `column` was not trained on the galaxies with redshifts, "
        "however well it fits them.",
    )
    by: Literal["cell", "galaxy"] = Field(
        default="cell",
        description="Without `column`: bin whole cells of the wide map, as the DES papers do, or "
        "each `galaxy` by its own learnt p(z).",
    )
    optimise: bool = Field(
        default=False,
        description="Choose the `count` bins by galaxy that maximise the figure of merit of the "
        "run's `survey`, in place of equal numbers.",
    )
    from_run: str | None = Field(
        default=None,
        description="A finished run's folder, whose maps and bins this run takes. It stands for "
        "the other keys here. If both runs have `gold`, each galaxy keeps its weight "
        "too. Galaxies that trained the first run's p(z) are known by their fluxes, "
        "and are still binned out of fold.",
    )

    @model_validator(mode="before")
    @classmethod
    def _optimise_by_galaxy(cls, content: Any) -> Any:
        optimised = isinstance(content, Mapping) and content.get("optimise") is True
        return {"by": "galaxy", **content} if optimised else content

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.optimise and (self.edges or self.column or self.by == "cell"):
            raise ValueError("optimise chooses the edges by galaxy, so it takes only count")
        if self.count is not None and (self.edges or self.column):
            raise ValueError("count cannot go with edges or column; keep one of them")
        if self.column and self.by == "galaxy":
            raise ValueError("by: galaxy makes its own photo-z, so it cannot go with column")
        if self.labels and (self.edges or not self.column):
            raise ValueError("labels goes with column, and not with edges")
        if self.labels and len(set(self.labels)) < len(self.labels):
            raise ValueError("labels must all differ")
        return self

    @property
    def by_column(self) -> bool:
        """Whether bins come from a column of the catalogue."""
        return self.column is not None

    @property
    def own_maps(self) -> bool:
        """Whether each galaxy has a bin before it has a cell, so that each bin has its own maps."""
        return self.by_column or self.by == "galaxy"

    @property
    def n_bins(self) -> int | None:
        """The number of bins, or None if only the catalogue's column can say."""
        if self.edges:
            return len(self.edges) - 1
        if self.by_column:
            return len(self.labels) if self.labels else None
        return self.count or DEFAULT_BINS
