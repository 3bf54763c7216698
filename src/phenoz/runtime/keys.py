"""The key of a stage: a digest of its arguments' content, and of the code that it uses.

A stage is a function at the top level of a module, so its arguments are all that it can see.
Nothing lists its dependencies by hand, and so none can be forgotten.
"""

import dataclasses
import hashlib
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import PurePath
from types import FunctionType
from typing import Any

import numpy as np
from pydantic import BaseModel
from scipy import sparse

from phenoz.catalog import CatalogSettings, Table
from phenoz.code_digest import code_digest
from phenoz.settings import PATH_KEYS
from phenoz.som import SOM

#: Keyword arguments that say only how the work is shared out and shown. No result depends on them.
UNKEYED = ("workers", "map", "progress")
#: An array of this many bytes is read once, however many stages take it. Stages change no array.
LARGE_BYTES = 1 << 20


class StageKeys:
    """Makes the keys of one job's stages."""

    def __init__(self) -> None:
        self._digests: dict[int, tuple[weakref.ref[np.ndarray], bytes]] = {}

    def key(
        self, function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> str:
        """Return a hexadecimal digest that changes whenever the call's result could."""
        digest, modules = hashlib.sha256(), set[str]()
        for part in self._content(partial(function, *args, **kwargs), modules):
            digest.update(b"%d %b" % (len(part), part))
        digest.update(code_digest("phenoz.runtime.records", *modules).encode())
        return digest.hexdigest()

    def _content(self, value: Any, modules: set[str]) -> Iterator[bytes]:
        """Yield bytes that fix `value`, and add the `modules` whose methods it brings with it."""
        modules.add((value if isinstance(value, FunctionType | type) else type(value)).__module__)
        if isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape}".encode() + self._array_digest(value)
        elif value is None or isinstance(value, int | float | str | bytes | PurePath | np.generic):
            yield repr(value).encode()
        else:
            parts = _parts(value)
            yield f"{type(value).__name__} {len(parts)}".encode()
            for part in parts:
                yield from self._content(part, modules)

    def _array_digest(self, array: np.ndarray) -> bytes:
        known = self._digests.get(id(array))
        if known is not None and known[0]() is array:
            return known[1]
        plain = np.array(array.tolist(), dtype=str) if array.dtype.kind in "OT" else array
        digest = hashlib.sha256(plain.ravel().view(np.uint8).data).digest()
        if array.nbytes >= LARGE_BYTES:
            self._digests[id(array)] = weakref.ref(array), digest
        return digest


def _setting(section: BaseModel, name: str) -> Any:
    """Stages are given a file's content, so where it lies is no matter. Its name may be a title."""
    value = getattr(section, name)
    if name in PATH_KEYS and isinstance(value, str):
        return "" if isinstance(section, CatalogSettings) else PurePath(value).name
    return value


def _parts(value: Any) -> Sequence[Any]:
    """Return the values that make up a composite one."""
    if isinstance(value, partial):
        keyed = {name: each for name, each in value.keywords.items() if name not in UNKEYED}
        return value.func, value.args, sorted(keyed.items())
    if isinstance(value, FunctionType | type) and value.__qualname__.isidentifier():
        return value.__module__, value.__qualname__
    if isinstance(value, Table):
        return value.settings.model_copy(update={"path": ""}), value.fingerprint()
    if isinstance(value, SOM):
        return value.weights, value.shape, value.metric, value.bands
    if isinstance(value, sparse.csr_array):
        return value.data, value.indices, value.indptr, value.shape
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name) for field in dataclasses.fields(value) if field.compare]
    if isinstance(value, BaseModel):
        return [_setting(value, name) for name in type(value).model_fields]
    if isinstance(value, Mapping):
        return list(value.items())
    if isinstance(value, list | tuple):
        return value
    raise TypeError(f"a stage cannot be keyed on {value!r}")
