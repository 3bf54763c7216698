"""RAIL's options and inputs, in the terms of phenoz's configuration."""

import math
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import h5py
import yaml
from ceci.config import StageParameter as Param
from ceci.pipeline.templates import read_and_apply_template
from rail.core.common_params import SHARED_PARAMS, SharedParams
from rail.core.data import DataHandle
from rail.core.stage import RailStage

from phenoz.arrays import FloatArray
from phenoz.catalog import Catalog, CatalogSettings, MemoryTable, Table, TableSettings, as_numbers
from phenoz.catalog.catalog import FurtherColumns
from phenoz.catalog.fluxes import NON_DETECTION
from phenoz.config.loading import validate
from phenoz.errors import InputError, blaming, did_you_mean

#: What RAIL's pipelines and interactive functions add to a stage's options.
RAIL_KEYS = ("aliases", "force_exact", "mpi", "training_data", "input_data", "spec_data")
#: The column of bins that RAIL's classifiers write, from 0. Older ones write class_id, from 1.
BIN_COLUMN = "tomo_bin_index"
#: TXPipe's class_id is from 0, so its own name for that column comes first.
FIRST_BIN = {"bin": 0, "class_id": 1, BIN_COLUMN: 0}
_SHARED = ("hdf5_groupname", "bands", "err_bands", "nondetect_val", "nonobserved_val")


def stage_options(base: Any, *shared: str, **own: Param) -> dict[str, Param]:
    """Return the options of a `base` stage, with RAIL's `shared` ones and a stage's `own`."""
    copied = {name: SharedParams.copy_param(name) for name in (*_SHARED, *shared)}
    return {**base.config_options, **copied, "seed": Param(int, 1, msg="Fixes the result"), **own}


def source_of(stage: RailStage, tag: str, given: Any = None) -> Any:
    """Return an input's data, or else its path, unread: RAIL would unpickle some files."""
    if given is None:
        given = stage.data_store.get(stage.get_aliased_tag(tag)) or stage.get_input(tag)
    if isinstance(given, DataHandle):
        given = given.data if given.has_data and not given.partial else given.path
    if given is None or (isinstance(given, str) and given.lower() == "none"):
        raise InputError(f"{stage.instance_name} needs its input {tag}")
    return given


def locate(source: Any, group: str | None, tag: str) -> dict[str, Any]:
    """Return the keys that find a table. RAIL's `group` counts wherever there is such a group."""
    if not isinstance(source, str | os.PathLike):
        table = source[group] if isinstance(source, Mapping) and group in source else source
        with blaming(tag):
            return {"path": MemoryTable.from_table(table)}
    path = os.path.expandvars(source)
    if group and h5py.is_hdf5(path):
        with h5py.File(path, locking=False) as file:
            if group in file:
                return {"path": path, "group": group}
    return {"path": path}


def open_catalog(options: Any, source: Any, columns: FurtherColumns | None = None) -> Catalog:
    """Open a stage's input as its `options` describe it, with any further `columns`."""
    keys = locate(source, options.hdf5_groupname, "input")
    keys |= photometry(options, options.bands, options.err_bands, options.catalog)
    settings = validate(CatalogSettings, keys | options.catalog, Path.cwd())
    catalog = Catalog.from_table(Table.open(settings, key="catalog"), settings, columns or {})
    if catalog.zero_point is None:
        raise InputError(
            "this is needed to use a model on other catalogues", key="catalog.zero_point"
        )
    return catalog


def read_bins(source: Any, tag: str) -> FloatArray:
    """Return the bin that a classifier gave each row, from 0; negative or NaN for none."""
    table = Table.open(TableSettings(**locate(source, "tomography", tag)), key=tag)
    name = next((name for name in FIRST_BIN if name in table.columns), None)
    if name is None:
        raise InputError(f"this table needs a column {BIN_COLUMN}, bin or class_id", key=tag)
    index = table.read_column(table.expression(name, key=tag))
    return as_numbers(index, what=tag) - FIRST_BIN[name]


def refuse_unknown_options(stage: RailStage) -> None:
    """Raise `InputError` for an option that ceci would silently ignore."""
    known = {*vars(stage.parse_command_line([stage.name])), *SHARED_PARAMS, *RAIL_KEYS}
    known |= set(stage.get_aliases().values())
    if (content := stage.get_input("config")) is not None:
        if not isinstance(content, dict):
            content = yaml.safe_load(read_and_apply_template(content))
        known |= set(content.get("global", ())) - set(content.get(stage.instance_name, ()))
    for key in stage.config:
        if key not in known:
            raise InputError(
                f'{stage.instance_name}: unknown option "{key}".'
                + did_you_mean(key, stage.config_options)
            )


def refuse_late_options(stage: RailStage, arguments: Mapping[str, Any]) -> None:
    """Raise `InputError` for a call's argument that is not an input, and so would be ignored."""
    if "force_exact" in stage.config:  # An interactive function repeats its options in the call.
        return
    for key in set(arguments) - set(stage.input_tags()):
        raise InputError(f'{stage.instance_name} has no input "{key}". Options go to make_stage.')


def photometry(
    options: Any, bands: list[str], err_bands: list[str], own: Mapping[str, Any]
) -> dict[str, Any]:
    """Return a catalogue's keys for RAIL's magnitudes, unless its `own` keys name other columns.

    Each band is named after its column.
    """
    markers = [options.nonobserved_val]
    if not NON_DETECTION[0] <= options.nondetect_val < NON_DETECTION[1]:
        markers.append(options.nondetect_val)
    keys: dict[str, Any] = {"missing": [marker for marker in markers if math.isfinite(marker)]}
    if math.isnan(options.nondetect_val):
        keys["nan_means"] = "undetected"
    if "flux" in own or "mag" in own:
        return keys
    if "bands" in own:
        raise InputError(
            "among phenoz's keys, these need their columns in flux or mag", key="bands"
        )
    return keys | {"bands": list(bands), "mag": list(bands), "mag_err": list(err_bands)}


def merged(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Return `base` with `changes` made in it, section by section."""
    content = dict(base)
    for key, value in changes.items():
        both = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        content[key] = merged(base[key], value) if both else value
    return content
