"""Where an HDF5 file keeps a table's columns: in datasets, in records, or as pandas does."""

import pickletools
from dataclasses import dataclass
from posixpath import dirname
from typing import Any

import h5py

from phenoz.catalog.formats.astropy_header import declared_columns
from phenoz.catalog.formats.source import Column, native
from phenoz.errors import InputError, did_you_mean

_ASTROPY_HEADER = ".__table_column_meta__"


@dataclass(frozen=True)
class Place:
    """Where a column is: a dataset, perhaps a field of it, and perhaps one column of that."""

    dataset: str
    field: str | None = None
    element: int | None = None


def _is_records(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(node.shape) and node.dtype.names is not None


def _plain_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    return {
        name: node
        for name, node in group.items()
        if isinstance(node, h5py.Dataset)
        and node.shape
        and not _is_records(node)
        and not name.endswith(_ASTROPY_HEADER)
    }


def _tables_under(node: Any, path: str, depth: int = 8) -> list[str]:
    if not isinstance(node, h5py.Group) or not depth:
        return [path] if _is_records(node) else []
    if "pandas_type" in node.attrs:
        return [path]
    below = [
        table
        for name, child in node.items()
        for table in _tables_under(child, f"{path.rstrip('/')}/{name}", depth - 1)
    ]
    return [path, *below] if _plain_datasets(node) else below


def choose_table(file: h5py.File, group: str | int | None) -> str:
    """Return the path of the one table at or under `group`."""
    path = "/" if group is None else "/" + str(group).strip("/")
    tables = _tables_under(file.get(path), path)
    if group is not None and path in tables:
        return path
    if len(tables) == 1:
        return tables[0]
    known = [table.lstrip("/") or "/" for table in tables or _tables_under(file, "/")]
    if not known:
        raise InputError("holds no table.")
    problem = "holds several tables." if tables else f'has no table "{group}".'
    hint = "" if tables else did_you_mean(str(group), known)
    raise InputError(f"{problem}{hint} Set group to one of: {', '.join(known[:30])}.")


def find_columns(table: Any, path: str) -> dict[str, Place]:
    """Return the place of each column of the table at `path`."""
    if _is_records(table):
        return {name: Place(path, name) for name in table.dtype.names}
    if "pandas_type" not in table.attrs:
        return {name: Place(f"{path}/{name}") for name in _plain_datasets(table)}
    if _is_records(table.get("table")):
        return _pandas_table_columns(table["table"], f"{path}/table")
    places = {"index": Place(f"{path}/axis1")} if "axis1" in table else {}
    for block in range(table.attrs.get("nblocks", 0)):
        items, values = table.get(f"block{block}_items"), table[f"block{block}_values"]
        if items is None:
            raise InputError("has nested column names. Save it with DataFrame.to_parquet.")
        if "shape" in values.attrs:  # pandas stores a stand-in for an array without rows
            return {}
        for element, name in enumerate(native(items[:])):
            places[str(name)] = Place(f"{path}/block{block}_values", element=element)
    return places


def _pandas_table_columns(records: h5py.Dataset, path: str) -> dict[str, Place]:
    """Name the columns of pandas' table format, whose names are kept in pickled lists.

    The strings are picked out of the pickle's text; it is never loaded.
    """
    places = {}
    for field in records.dtype.names:
        if not field.startswith("values_block_"):
            places[field] = Place(path, field)
            continue
        steps = pickletools.genops(bytes(records.attrs[f"{field}_kind"]))
        names = [str(text) for step, text, _ in steps if "UNICODE" in step.name]
        if (len(names),) != records.dtype[field].shape:
            raise InputError("has column names that are not text. Save it as Parquet.")
        places |= {name: Place(path, field, n) for n, name in enumerate(names)}
    return places


def describe(file: h5py.File, place: Place) -> Column:
    """Return a column's unit, or the reason why it cannot be read."""
    dataset = file[place.dataset]
    dtype = (dataset.dtype[place.field] if place.field else dataset.dtype).base
    if dtype.kind not in "biuf" and not h5py.check_string_dtype(dtype):
        return Column(problem="holds pickled or nested values. Save the table as Parquet")
    if place.field and f"{dirname(place.dataset)}/meta/{place.field}/meta" in file:
        return Column(problem="holds the codes of pandas' categories. Save the table as Parquet")
    layout = dataset.id.get_create_plist()
    for code, _, _, name in map(layout.get_filter, range(layout.get_nfilters())):
        if not h5py.h5z.filter_avail(code):
            method = name.decode(errors="replace")
            return Column(problem=f"needs the {method} plug-in. Save it with gzip, or as Parquet")
    if place.field:
        lines = file.get(place.dataset + _ASTROPY_HEADER, [])[:]
        declared = declared_columns(b"\n".join(lines).decode(errors="replace"))
        return Column(unit=declared.get(place.field, {}).get("unit"))
    unit = dataset.attrs.get("unit", dataset.attrs.get("units"))
    unit = unit.decode(errors="replace") if isinstance(unit, bytes) else unit
    return Column(unit=unit if isinstance(unit, str) else None)
