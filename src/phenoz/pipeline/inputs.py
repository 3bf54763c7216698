"""Opening a run's catalogues, which checks every file's columns before any work."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from phenoz.catalog import Catalog, Table
from phenoz.config.samples import OPTIONAL_KEYS, DeepConfig
from phenoz.config.schema import Config, InjectionConfig, WideConfig
from phenoz.errors import InputError, Problems
from phenoz.pipeline.deep.redshift_catalogs import DEC, RA, RedshiftCatalog
from phenoz.pipeline.survey.lens_selection import PHOTO_Z_ERR, SECOND_PHOTO_Z
from phenoz.pipeline.survey.reader import SurveyReader
from phenoz.pipeline.survey.regions import region_key
from phenoz.selection import Cleaning

E1, E2, SHEAR_WEIGHT = "wide.shapes[0]", "wide.shapes[1]", "wide.weight"
DENSITY, FIELD = "deep.redshift_pdf.column", "deep.field"
DEEP_COUNT, INJECTION_COUNT = "deep.times_injected", "injections.times_injected"
DEEP_ID = "injections.deep_id"


@dataclass(frozen=True)
class Inputs:
    """A run's catalogues. `injections` is None where they are to be synthesized."""

    wide: SurveyReader
    deep: Catalog
    injections: SurveyReader | None
    redshifts: list[RedshiftCatalog]

    @classmethod
    def open(cls, config: Config) -> Self:
        """Open them all, and list the problems of all in one error."""
        openers: list[Callable[[], Any]] = [
            lambda: open_wide(config.wide, config, _training_columns(config)),
            lambda: _open_deep(config.deep),
            *(
                partial(RedshiftCatalog.open, config.deep, n)
                for n in range(len(config.deep.catalogs))
            ),
            lambda: _open_injections(config),
        ]
        opened, problems = [], Problems()
        for opener in openers:
            with problems.collecting():
                opened.append(opener())
        problems.raise_any()
        wide, deep, *redshifts, injections = opened
        _require_one_scale(wide.catalog, injections.catalog if injections else deep)
        if injections:
            _refuse_overruled_unit(wide.catalog, injections.catalog)
        return cls(wide, deep, injections, redshifts)

    def cleaned_by(self, cleaning: Cleaning | None) -> Self:
        """Freeze a trained cleaning into the wide sample and the injections alike."""
        injections = self.injections and self.injections.cleaned_by(cleaning)
        return replace(self, wide=self.wide.cleaned_by(cleaning), injections=injections)


def open_wide(settings: WideConfig, config: Config, columns: Mapping[str, str]) -> SurveyReader:
    """Open the wide sample, or a further catalogue like it, with further `columns`."""
    extra = dict(columns)
    if settings.shapes is not None:
        extra[E1], extra[E2] = settings.shapes
    if settings.weight is not None:
        extra[SHEAR_WEIGHT] = settings.weight
    return SurveyReader.open(settings, config, key="wide", extra=extra)


def _refuse_overruled_unit(wide: Catalog, injections: Catalog) -> None:
    """The injections inherit the wide sample's zero point, which must not hide their own unit."""
    inherited = injections.settings.zero_point == wide.settings.zero_point
    hidden = injections.overruled_zero_points - wide.overruled_zero_points
    if inherited and hidden and injections.settings.check_photometry:
        raise InputError(
            f"it is the wide sample's, {wide.settings.zero_point:g}, but "
            f"the file's unit implies {min(hidden):g}. Set it to null to use that unit or, if the "
            "unit is wrong, set injections.check_photometry to false.",
            key="injections.zero_point",
        )


def _training_columns(config: Config) -> dict[str, str]:
    """Return the columns that only a run's own wide sample needs."""
    columns = {region_key(index): text for index, text in enumerate(config.wide.regions)}
    if (cleaning := config.selection.cleaning) is not None:
        named = {PHOTO_Z_ERR: cleaning.photo_z_err, SECOND_PHOTO_Z: cleaning.second_photo_z}
        columns |= {key: text for key, text in named.items() if text is not None}
    return columns


def _open_deep(deep: DeepConfig) -> Catalog:
    named = {
        RA: deep.position and deep.position[0],
        DEC: deep.position and deep.position[1],
        DENSITY: deep.redshift_pdf.column if deep.redshift_pdf else None,
        FIELD: deep.field,
        DEEP_COUNT: deep.times_injected,
    }
    catalog = Catalog.open(deep, key="deep", extra={k: v for k, v in named.items() if v})
    if catalog.zero_point is None and any(source.magnitude for source in deep.catalogs):
        raise InputError(
            "limits by magnitude need it, to convert the fluxes", key="deep.zero_point"
        )
    return catalog


def _open_injections(config: Config) -> SurveyReader | None:
    settings = config.injections
    if not isinstance(settings, InjectionConfig):
        shared_bands(config)
        return None
    _require_link(settings, config.deep)
    extra = {}
    for index, text in enumerate(config.wide.regions):
        with suppress(InputError):  # Without the column, every region uses all the injections.
            Table.open(settings, key="injections").expression(text, key="wide.regions")
            extra[region_key(index)] = text
    if settings.deep_id is not None:
        extra[DEEP_ID] = settings.deep_id
    if isinstance(settings.times_injected, str):
        extra[INJECTION_COUNT] = settings.times_injected
    if settings.detected is not None:
        both = [f"({text})" for text in (settings.detected, settings.select) if text]
        settings = settings.model_copy(update={"select": " and ".join(both)})
    try:
        return SurveyReader.open(settings, config, key="injections", extra=extra)
    except InputError as error:
        taken = [
            key
            for key in OPTIONAL_KEYS
            if re.search(rf"injections\.{key}\b", str(error)) and getattr(config.wide, key)
        ]
        hint = "".join(
            f"\ninjections.{key} defaults to wide.{key}. Name their own, or set it to null."
            for key in taken
        )
        raise InputError(f"{error}{hint}") from error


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


def shared_bands(config: Config) -> list[int]:
    """Return where each wide band is among the deep bands, for synthesized injections."""
    deep = list(config.deep.bands)
    lower = [band.lower() for band in deep]
    absent = [band for band in config.wide.bands if band.lower() not in lower]
    if absent:
        raise InputError(
            f"synthesize needs every wide band in the deep catalogue, and deep.bands "
            f"lacks {', '.join(absent)}",
            key="injections",
        )
    return [deep.index(b) if b in deep else lower.index(b.lower()) for b in config.wide.bands]
