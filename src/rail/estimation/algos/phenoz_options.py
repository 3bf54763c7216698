"""RAIL's options and inputs, in the terms of phenoz's configuration."""

import math
from collections.abc import Mapping
from typing import Any

import yaml
from ceci.pipeline.templates import read_and_apply_template
from rail.core.common_params import SHARED_PARAMS
from rail.core.data import DataHandle
from rail.core.stage import RailStage

from phenoz.catalog.fluxes import NON_DETECTION
from phenoz.errors import InputError, did_you_mean

#: What RAIL's pipelines and interactive functions add to a stage's options.
RAIL_KEYS = ("aliases", "force_exact", "mpi", "training_data", "input_data", "spec_data")


def source_of(stage: RailStage, tag: str, given: Any = None) -> Any:
    """Return an input's data, or else its path, unread: RAIL would unpickle some files."""
    if given is None:
        given = stage.data_store.get(stage.get_aliased_tag(tag)) or stage.get_input(tag)
    if isinstance(given, DataHandle):
        given = given.data if given.has_data and not given.partial else given.path
    if given is None or (isinstance(given, str) and given.lower() == "none"):
        raise InputError(f"{stage.instance_name} needs its input {tag}")
    return given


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
