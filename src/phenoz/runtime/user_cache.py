"""The cache that all a user's runs and analyses share, of what CAMB takes long to compute."""

import hashlib
import json
import logging
import os
import zipfile
from collections.abc import Callable, Mapping
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from phenoz.code_digest import code_digest
from phenoz.runtime.disk import atomic

log = logging.getLogger(__name__)

Value = TypeVar("Value")
Arrays = Mapping[str, Any]


def cached(
    kind: str,
    module: str,
    settings: object,
    make: Callable[[], Arrays],
    read: Callable[[Arrays], Value],
) -> Value:
    """Return `read` of the arrays that `make` gives, or that it once gave.

    They are known by their `kind`, the JSON of their `settings`, and the code of their `module`.
    """
    import platformdirs

    key = hashlib.sha256(json.dumps([settings, _code(module)], sort_keys=True).encode()).hexdigest()
    folder = Path(os.environ.get("PHENOZ_CACHE") or platformdirs.user_cache_dir("phenoz"))
    path = folder / f"{kind}-{key[:24]}.npz"
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as stored:
            return read(dict(stored))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        log.info("%s is absent or damaged, so it is computed", path)

    arrays = make()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with atomic(path) as temporary, temporary.open("wb") as new:
            np.savez(new, allow_pickle=False, **arrays)
    except OSError as error:
        log.warning(
            "The %s cannot be kept in %s: %s. Set PHENOZ_CACHE.", kind, folder, error.strerror
        )
    return read(arrays)


@cache
def _code(module: str) -> list[str]:
    return [code_digest(module), version("camb"), version("fast-pt")]
