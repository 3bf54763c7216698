"""Opening all that a run reads, once, which checks every file's columns before any work."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import get_args

from phenoz.catalog import Catalog, CatalogSettings, FurtherColumn, Table
from phenoz.catalog.catalog import FurtherColumns
from phenoz.catalog.points import position_columns
from phenoz.catalog.settings import VALUE_KEYS
from phenoz.catalog.table import OpenTables
from phenoz.catalog.units import ANGLE, MAGNITUDE, REDSHIFT, Quantity, converted
from phenoz.config.samples import OPTIONAL_KEYS, DeepConfig, InjectionConfig, WideConfig
from phenoz.config.schema import Config
from phenoz.cosmology.surveys import PlannedSurvey
from phenoz.errors import InputError, Problem, Problems, blaming
from phenoz.photometry import band_places, main_band
from phenoz.pipeline.deep import DeepCatalog
from phenoz.pipeline.earlier_run import EarlierRun
from phenoz.pipeline.forecasting import read_survey
from phenoz.pipeline.injections import DEEP_ID, InjectionCatalog
from phenoz.pipeline.mapping import ImportedMap, MapRole
from phenoz.pipeline.reader import BIN_COLUMN, SurveyReader
from phenoz.pipeline.redshift_catalogs import RedshiftCatalog
from phenoz.pipeline.references import Reference, open_references
from phenoz.pipeline.scoring import check_truth
from phenoz.pipeline.sensitivities import NamedAnalysis, SuppliedJacobian, read_analysis
from phenoz.results.image_simulations import read_image_simulations
from phenoz.settings import narrowed
from phenoz.uncertainty.blending import ImageSimulations


@dataclass(frozen=True)
class Inputs:
    """A run's opened catalogues, and its other files as they were read.

    Attributes
    ----------
    injections
        None where they are to be synthesized. In a direct run, the spectra as their own.
    imported_maps, references, analysis, earlier
        Those of ``som.weights``, ``clustering.references``, ``modes`` and ``tomography.from_run``.
    simulations
        Those of ``blending``.
    survey
        The one that ``survey`` names.
    """

    wide: SurveyReader
    deep: DeepCatalog
    injections: InjectionCatalog | None
    imported_maps: list[ImportedMap]
    references: list[Reference]
    analysis: SuppliedJacobian | NamedAnalysis | None
    earlier: EarlierRun | None
    simulations: ImageSimulations | None
    survey: PlannedSurvey | None

    @property
    def catalogs(self) -> list[Catalog]:
        """The catalogues with photometry: wide, deep, and any of injections."""
        injections = []
        if self.injections and self.injections.key == "injections":
            injections = [self.injections.reader.catalog]
        return [self.wide.catalog, self.deep.catalog, *injections]

    @property
    def tables(self) -> list[Table]:
        """Their tables, and those of the redshift catalogues that are not the deep file's own."""
        redshifts = [each.table for each in self.deep.redshifts if each.settings.path]
        return [catalog.table for catalog in self.catalogs] + redshifts


def open_inputs(config: Config) -> Inputs:
    """Open everything that `config` names, and list the problems of all in one `InputError`."""
    tables, problems, n_bins = OpenTables(), Problems(), config.tomography.n_bins
    section = config.calibrators
    redshifts, imported_maps, references, earlier, simulations = [], [], [], None, None
    with problems.collecting():
        wide = open_wide(config.wide, config, tables, training=True)
        check_truth(wide.catalog.table, config.wide.truth)
    with problems.collecting():
        with _explaining_defaults(section.key, config.wide):
            deep, key = _open_deep(config, tables), f"{section.key}.targeted"
        targets = deep.table.with_selection(section.targeted, key=key) if section.targeted else None
    for index in range(len(config.calibrators.catalogs)):
        with problems.collecting():
            redshifts.append(_open_redshifts(config.calibrators, index, tables))
    with problems.collecting():
        injections = _open_injections(config, tables)
    if not problems.found:
        with problems.collecting():
            _require_one_scale(wide.catalog, injections.reader.catalog if injections else deep)
            if injections:
                _refuse_overruled_unit(wide.catalog, injections.reader.catalog)
        if folder := config.tomography.from_run:
            with problems.collecting():
                earlier = EarlierRun.read(folder, config, wide.catalog.zero_point)
    if config.clustering is not None:
        with problems.collecting():
            references = open_references(config.clustering, config.wide, n_bins, tables)
    if config.blending is not None:
        with problems.collecting(), blaming("blending.path"):
            simulations = read_image_simulations(config.blending.path)
            simulations.require_bins(n_bins or simulations.nz.n_bins)
    with problems.collecting():
        survey = read_survey(config)
    with problems.collecting():
        analysis = read_analysis(config)
        if analysis and n_bins and config.uncertainty.realizations:
            analysis.require_bins(n_bins)
    for role, bands in zip(
        get_args(MapRole), (config.wide.bands, config.calibrators.bands), strict=True
    ):
        for settings in getattr(config.som.weights, role):
            with problems.collecting():
                imported_maps.append(ImportedMap.read(role, settings, bands, config.som.max_snr))
    problems.raise_any()
    deep_catalog = DeepCatalog(
        deep,
        redshifts,
        targets,
        field_names=[] if section.field and section.area_deg2 is None else list(section.areas),
        magnitude_band=main_band(config.calibrators.bands, config.calibrators.magnitude_band),
        density_range=pdf.z_range if (pdf := config.calibrators.redshift_pdf) else None,
        spectra_first=isinstance(config.calibrators.redshift, list),
        least_bands=2 if config.som.metric == "chi2" else 1,  # That deep map has only colours.
    )
    return Inputs(
        wide,
        deep_catalog,
        injections,
        imported_maps,
        references,
        analysis,
        earlier,
        simulations,
        survey,
    )


def open_wide(
    settings: WideConfig, config: Config, tables: OpenTables, *, training: bool
) -> SurveyReader:
    """Open the wide sample or, without the columns for `training`, a further catalogue like it."""
    e1, e2 = settings.shapes or (None, None)
    columns: FurtherColumns = {
        "e1": _numbers(e1, "wide.shapes[0]"),
        "e2": _numbers(e2, "wide.shapes[1]"),
        "shear_weight": _numbers(settings.weight, "wide.weight"),
    }
    table = tables.open(settings, "wide")
    if training:
        cleaning = _cleaning_columns(table, config)
        columns = {"regions": _region_columns(config), **cleaning, **columns}
    return _open_survey(table, settings, config, columns)


def shared_bands(config: Config) -> list[int]:
    """Return where each wide band is among the deep bands, for synthesized injections."""
    deep = config.calibrators.bands
    absent = [band for band in config.wide.bands if not band_places(deep, [band])]
    if absent:
        raise InputError(
            f"synthesize needs every wide band in the deep catalogue, and deep.bands "
            f"lacks {', '.join(absent)}",
            key="injections",
        )
    return band_places(deep, config.wide.bands)


def _open_survey(
    table: Table, settings: CatalogSettings, config: Config, columns: FurtherColumns
) -> SurveyReader:
    rule, selection = config.tomography, config.selection
    w1 = selection.stars.w1_mag if selection.stars else None
    columns = {
        **columns,
        "binned_by": FurtherColumn(rule.column, BIN_COLUMN) if rule.column else None,
        "w1": _measured(table, w1, MAGNITUDE, "selection.stars.w1_mag"),
    }
    catalog = Catalog.from_table(table, narrowed(settings, CatalogSettings), columns)
    if selection.bands and catalog.zero_point is None:
        raise InputError(
            "the selection needs it, to turn fluxes into magnitudes", key=f"{table.key}.zero_point"
        )
    return SurveyReader(
        catalog, tuple(config.wide.bands), rule if rule.by_column else None, selection
    )


def _numbers(text: str | None, key: str) -> FurtherColumn | None:
    return None if text is None else FurtherColumn(text, key, numeric=True)


def _measured(table: Table, text: str | None, quantity: Quantity, key: str) -> FurtherColumn | None:
    """Return a column in phenoz's unit. One that is absent is left for the catalogue to list."""
    column = _numbers(text, key)
    if column is None or not _has(table, column):
        return column
    return _numbers(converted(table, column.text, quantity, key=key), key)


def _region_columns(config: Config) -> tuple[FurtherColumn, ...]:
    regions = enumerate(config.wide.regions)
    return tuple(FurtherColumn(text, f"wide.regions[{index}]") for index, text in regions)


def _cleaning_columns(table: Table, config: Config) -> FurtherColumns:
    cleaning = config.selection.cleaning
    names = ("photo_z_err", "second_photo_z") if cleaning else ()
    return {
        name: _measured(table, getattr(cleaning, name), REDSHIFT, f"selection.cleaning.{name}")
        for name in names
    }


def _open_deep(config: Config, tables: OpenTables) -> Catalog:
    deep, key, column = config.calibrators, config.calibrators.key, config.tomography.column
    pdf = deep.redshift_pdf
    table, columns = tables.open(deep, key), {}
    for name, (where, text) in position_columns(deep.position, key).items():
        columns[name] = _measured(table, text, ANGLE, where)
    columns |= {
        "density": FurtherColumn(pdf.column, f"{key}.redshift_pdf.column") if pdf else None,
        "field": FurtherColumn(deep.field, f"{key}.field") if deep.field else None,
        "times_injected": _numbers(deep.times_injected, "deep.times_injected"),
        "binned_by": FurtherColumn(column, BIN_COLUMN)
        if column and config.injections == "synthesize"
        else None,
    }
    catalog = Catalog.from_table(table, narrowed(deep, CatalogSettings), columns)
    if catalog.zero_point is None and any(source.magnitude for source in deep.catalogs):
        raise InputError(
            "limits by magnitude need it, to convert the fluxes", key=f"{key}.zero_point"
        )
    return catalog


def _open_redshifts(deep: DeepConfig, index: int, tables: OpenTables) -> RedshiftCatalog:
    key = deep.catalog_key(index)
    z_key = f"{key}.redshift" if isinstance(deep.redshift, list) else key
    table = tables.open(deep.catalog_table(index), key)
    return RedshiftCatalog.from_table(table, deep.catalogs[index], z_key)


def _open_injections(config: Config, tables: OpenTables) -> InjectionCatalog | None:
    if spectra := config.spectra:
        unweighted = spectra.model_copy(update={"weight": None, "response": None})  # Counted once.
        with _explaining_defaults(spectra.key, config.wide):
            reader = _open_survey(tables.open(spectra, spectra.key), unweighted, config, {})
        return InjectionCatalog(reader, None, None, 1)
    settings = config.injections
    if not isinstance(settings, InjectionConfig):
        shared_bands(config)
        return None
    _require_link(settings, config.calibrators)
    if settings.detected is not None:
        both = [f"({text})" for text in (settings.detected, settings.select) if text]
        settings = settings.model_copy(update={"select": " and ".join(both)})
    table, times = tables.open(settings, "injections"), settings.times_injected
    columns: FurtherColumns = {
        # Without the column, every region uses all the injections.
        "regions": tuple(each if _has(table, each) else None for each in _region_columns(config)),
        "deep_id": FurtherColumn(settings.deep_id, DEEP_ID) if settings.deep_id else None,
        "times_injected": _numbers(
            times if isinstance(times, str) else None, "injections.times_injected"
        ),
    }
    with _explaining_defaults("injections", config.wide):
        reader = _open_survey(table, settings, config, columns)
    return InjectionCatalog(reader, settings.deep_id, settings.detected, times)


def _has(table: Table, column: FurtherColumn) -> bool:
    with suppress(InputError):
        table.expression(column.text, key=column.key)
        return True
    return False


@contextmanager
def _explaining_defaults(section: str, wide: WideConfig) -> Iterator[None]:
    """Explain those of a `section`'s faulty keys that may have come from the wide sample."""
    try:
        yield
    except InputError as error:
        faulty = {tuple(re.split(r"[.[]", problem.key or "")[:2]) for problem in error.problems}
        advice = dict.fromkeys(OPTIONAL_KEYS, "Name their own, or set it to null.")
        if section == "spectra":
            advice |= dict.fromkeys(
                VALUE_KEYS,
                "The spectra need every band of wide.bands, and may name their own columns.",
            )
        hints = [
            Problem(f"{section}.{key} defaults to wide.{key}. {remedy}")
            for key, remedy in advice.items()
            if section != "deep" and (section, key) in faulty and getattr(wide, key)
        ]
        raise InputError.listing([*error.problems, *hints]) from None


def _require_link(settings: InjectionConfig, deep: DeepConfig) -> None:
    same_rows = (settings.path, settings.group) == (deep.path, deep.group)
    if settings.deep_id is None and not same_rows:
        raise InputError("name the column that holds each row's deep ID", key="injections.deep_id")
    if settings.deep_id is not None and deep.id is None:
        raise InputError(
            "name the column of the IDs that injections.deep_id refers to", key="deep.id"
        )
    if settings.times_injected is not None and deep.times_injected is not None:
        raise InputError("times_injected is given under both deep and injections; keep one")


def _require_one_scale(wide: Catalog, other: Catalog) -> None:
    if (wide.zero_point is None) != (other.zero_point is None):
        known, unknown = (wide, other) if other.zero_point is None else (other, wide)
        raise InputError(
            f"this is needed to compare its fluxes with those of "
            f"{known.table.key}, whose zero point is known",
            key=f"{unknown.table.key}.zero_point",
        )


def _refuse_overruled_unit(wide: Catalog, injections: Catalog) -> None:
    """The injections inherit the wide sample's zero point, which must not hide their own unit."""
    inherited = injections.settings.zero_point == wide.settings.zero_point
    hidden = injections.overruled_zero_points - wide.overruled_zero_points
    if inherited and hidden and injections.settings.check_photometry:
        raise InputError(
            f"it is the wide sample's, {wide.settings.zero_point:g}, but "
            f"the file's unit implies {min(hidden):g}. Set it to null to use that unit or, if the "
            f"unit is wrong, set {injections.table.key}.check_photometry to false.",
            key=f"{injections.table.key}.zero_point",
        )
