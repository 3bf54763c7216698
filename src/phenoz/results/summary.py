"""The one definition of ``summary.json``."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from phenoz.errors import InputError


@dataclass(frozen=True)
class Check:
    """One check's outcome."""

    name: str
    passed: bool
    message: str


FORMAT_VERSION = 1


def read_summary(folder: Path, *, needs: str) -> dict[str, Any]:
    """Return a folder's ``summary.json``, which must have the key `needs`."""
    try:
        summary = json.loads((folder / "summary.json").read_bytes())
        version, _ = summary["format_version"], summary[needs]
    except (OSError, ValueError, KeyError, TypeError) as error:
        inside = folder / "out"
        hint = f" Did you mean {inside}?" if (inside / "summary.json").exists() else ""
        raise InputError(
            f"{folder} is not a finished run: it has no readable summary.json.{hint}"
        ) from error
    if version != FORMAT_VERSION:
        raise InputError(
            f"{folder} has format version {version}, and this phenoz reads version "
            f"{FORMAT_VERSION}. Upgrade phenoz."
        )
    return summary
