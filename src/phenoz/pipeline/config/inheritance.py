"""The keys that the injections, and further catalogues, take from the wide sample."""

from collections.abc import Mapping
from typing import Any

from phenoz.catalog.settings import ERROR_KEYS, VALUE_KEYS
from phenoz.errors import InputError

#: Keys that a catalogue may lack, and must then set to null.
OPTIONAL_KEYS = ("select", "weight", "response", "ebv")
LAYOUT_KEYS = ("group", "columns", "index")


def for_injections(
    own: Mapping[str, Any], wide: Mapping[str, Any], deep: Mapping[str, Any]
) -> dict[str, Any]:
    """Fill in the injections' keys. In the deep file itself, they share its layout."""
    content = _with_photometry(own, wide)
    if own.get("path") != deep.get("path"):
        return content
    for key in ("weight", "response"):  # The deep galaxy's weight must not count twice.
        if key not in own and deep.get(key) == content.get(key):
            content.pop(key, None)
    layout = {key: deep[key] for key in LAYOUT_KEYS if key in deep}
    return content if "group" in own and own["group"] != deep.get("group") else layout | content


def for_further_catalog(own: Mapping[str, Any], wide: Mapping[str, Any]) -> dict[str, Any]:
    """Fill in the keys of a catalogue that is read as the wide sample was."""
    also = (*LAYOUT_KEYS, "id", "check_photometry")
    return {key: wide[key] for key in also if key in wide} | _with_photometry(own, wide)


def _with_photometry(own: Mapping[str, Any], wide: Mapping[str, Any]) -> dict[str, Any]:
    shared = ["bands", "missing", *OPTIONAL_KEYS]
    if own.get("ebv", True) is not None:
        shared.append("extinction")
    if not any(key in own for key in VALUE_KEYS):
        shared += VALUE_KEYS
    if all(wide.get(key) for key in VALUE_KEYS if own.get(key)):  # Both in flux, or both in mag.
        shared += ["zero_point", "vector_bands", "softening"]
        shared += [] if any(key in own for key in ERROR_KEYS) else ERROR_KEYS
    taken = {key: wide[key] for key in shared if key in wide and key not in own}
    if own.get("bands", wide.get("bands")) != wide.get("bands"):
        for key in (*VALUE_KEYS, *ERROR_KEYS):
            is_pattern = "{band}" in str(taken.get(key)).lower()
            if taken.get(key) and not is_pattern and "vector_bands" not in taken:
                raise InputError(f"a catalogue with bands of its own needs its own {key} too")
    return {**taken, **own}
