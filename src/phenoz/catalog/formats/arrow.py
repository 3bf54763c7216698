"""Arrow's schemas and arrays as NumPy columns, for Parquet, text and tables in memory."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from phenoz.catalog.columns import Array, hide
from phenoz.catalog.formats.source import REPEATED, Column, declared_columns, native
from phenoz.errors import InputError

_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
_STRINGS = (pa.string(), pa.large_string(), pa.string_view())


def describe_columns(schema: pa.Schema) -> dict[str, Column]:
    """Return each column's unit, from its own metadata or from Astropy's header, by its name."""
    header = (schema.metadata or {}).get(b"table_meta_yaml", b"")
    declared = declared_columns(header.decode(errors="replace"))
    columns: dict[str, Column] = {}
    for field in schema:
        unit = (field.metadata or {}).get(b"unit", b"").decode(errors="replace")
        column = Column(unit or declared.get(field.name, {}).get("unit"), describe_type(field.type))
        columns[field.name] = REPEATED if field.name in columns else column
    return columns


def describe_type(kind: pa.DataType) -> str | None:
    """Return why a type cannot be read; None if it holds numbers, text, or vectors of them."""
    element = kind.value_type if isinstance(kind, (*_LISTS, pa.DictionaryType)) else kind
    if pa.types.is_nested(element) or pa.types.is_temporal(element):
        return f"has the type {kind}, which is neither numbers nor text"
    return None


def to_numpy(array: pa.Array, name: str) -> Array:
    """Convert an array, marking its nulls and keeping every digit of its integers.

    Parameters
    ----------
    array
        One or more rows of numbers, text, or lists of them that have one length.
    name
        The column's name, for messages.

    Returns
    -------
    Array
        Shape (rows,), or (rows, values) for lists. Nulls are NaN among floats, empty among text and
        masked among integers.
    """
    kind = array.type
    if isinstance(kind, _LISTS):
        return _vectors(array, name)
    if isinstance(kind, pa.DictionaryType):
        return to_numpy(array.dictionary_decode(), name)
    if pa.types.is_decimal(kind) or pa.types.is_null(kind):
        whole = pa.types.is_decimal(kind) and kind.scale == 0
        return to_numpy(array.cast(pa.int64() if whole else pa.float64()), name)
    if pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        if not array.null_count:
            return array.to_numpy(zero_copy_only=False)
        filled = array.fill_null(pa.scalar(0).cast(kind)).to_numpy(zero_copy_only=False)
        return hide(filled, array.is_null().to_numpy(zero_copy_only=False))
    if pa.types.is_floating(kind):
        return array.to_numpy(zero_copy_only=False)
    if kind in _STRINGS:
        strings = array.cast(pa.large_string()).fill_null("")
        return strings.to_numpy(zero_copy_only=False).astype(str)
    return native(array.cast(pa.large_binary()).fill_null(b"").to_numpy(zero_copy_only=False))


def _vectors(array: pa.Array, name: str) -> Array:
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    width = int(lengths.max())
    if not np.isin(lengths, (0, width)).all():
        raise InputError(f'has lists of unequal length in column "{name}".')
    if not width:
        return np.full((len(array), getattr(array.type, "list_size", 1)), np.nan)
    values = array.flatten()
    if not lengths.all():
        places = (np.cumsum(lengths) - lengths)[:, None] + np.arange(width)
        values = values.take(pa.array(places.ravel(), mask=np.repeat(lengths == 0, width)))
    return to_numpy(values, name).reshape((len(array), width) if width > 1 else len(array))
