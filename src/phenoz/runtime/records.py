"""Frozen dataclasses of arrays, to and from a folder, without pickle.

A record's field types say how to rebuild it, so nothing in the files names code to run.
"""

import dataclasses
import json
import types
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

import numpy as np
from scipy import sparse

from phenoz.runtime.disk import atomic
from phenoz.som import SOM

T = TypeVar("T")
_DAMAGE = (OSError, ValueError, KeyError, EOFError, RuntimeError, zipfile.BadZipFile)


def save(path: Path, record: object) -> None:
    """Write `record` to the ``.npz`` file `path`, last; maps go in files beside it."""
    leaves: dict[str, Any] = {}
    layout = json.dumps(_encode(record, leaves))
    for name in [name for name, leaf in leaves.items() if isinstance(leaf, SOM)]:
        leaves.pop(name).save(path.with_suffix(f".{name}.npz"))
    with atomic(path) as partial, partial.open("wb") as file:
        np.savez(file, layout=layout, **leaves)


def load(path: Path, kind: type[T]) -> T | None:
    """Read a record of type `kind` that `save` wrote. Return None if it is absent or damaged."""
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            record: T = _decode(json.loads(str(arrays["layout"])), kind, arrays, path)
    except _DAMAGE:
        return None
    return record


def _encode(value: Any, leaves: dict[str, Any]) -> Any:
    if isinstance(value, bytes):
        return _encode(np.frombuffer(value, np.uint8), leaves)
    if isinstance(value, np.ndarray | SOM):
        name = f"leaf{len(leaves)}"
        if isinstance(value, np.ndarray) and value.dtype.kind in "OT":
            value = np.array(value.tolist(), dtype=str)
        leaves[name] = value
        return name
    if isinstance(value, sparse.csr_array):
        return _encode([value.data, value.indices, value.indptr, value.shape], leaves)
    if dataclasses.is_dataclass(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return [type(value).__name__, _encode(fields, leaves)]
    if isinstance(value, Mapping):
        return {key: _encode(item, leaves) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_encode(item, leaves) for item in value]
    return value.item() if isinstance(value, np.generic) else value


def _decode(node: Any, kind: Any, arrays: Mapping[str, Any], path: Path) -> Any:
    origin, inner = get_origin(kind) or kind, get_args(kind)
    if node is None:
        return None
    if origin is types.UnionType or str(origin) == "typing.Union":
        return _decode(node, _member(node, inner), arrays, path)
    if hasattr(origin, "__value__"):  # A type alias, as NumPy's NDArray is from Python 3.12.
        return _decode(node, origin.__value__, arrays, path)
    if origin is np.ndarray:
        return arrays[node]
    if origin is bytes:
        return arrays[node].tobytes()
    if origin is SOM:
        return SOM.load(path.with_suffix(f".{node}.npz"))
    if origin is sparse.csr_array:
        return sparse.csr_array(tuple(arrays[name] for name in node[:3]), shape=tuple(node[3]))
    if dataclasses.is_dataclass(origin):
        hints = get_type_hints(origin)
        return kind(**{key: _decode(n, hints[key], arrays, path) for key, n in node[1].items()})
    if origin in (dict, Mapping):
        return {key: _decode(item, inner[1], arrays, path) for key, item in node.items()}
    if origin in (list, tuple):
        kinds = inner if origin is tuple and ... not in inner else inner[:1] * len(node)
        return origin(_decode(*each, arrays, path) for each in zip(node, kinds, strict=True))
    return node


def _member(node: Any, union: tuple[Any, ...]) -> Any:
    """Return which member of a `union` was stored. Only dataclasses can be told apart."""
    members = [member for member in union if member is not types.NoneType]
    if len(members) == 1:
        return members[0]
    if not all(map(dataclasses.is_dataclass, members)):
        raise TypeError(f"a record cannot say which of {members} it holds")
    return {member.__name__: member for member in members}[node[0]]
