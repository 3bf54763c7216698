"""The YAML in which Astropy declares a table's columns, in ECSV, Parquet and HDF5 alike."""

from functools import lru_cache

import yaml

from phenoz.errors import InputError


@lru_cache(maxsize=4)
def declared_columns(header: str) -> dict[str, dict[str, str]]:
    """Return each column's ``unit``, ``datatype`` and the like, by its name."""
    if not header:
        return {}
    try:
        # This loader builds nothing but text, lists and mappings, whatever the tags ask for.
        columns = yaml.load(header, yaml.BaseLoader)["datatype"]
        return {
            column["name"]: {key: text for key, text in column.items() if isinstance(text, str)}
            for column in columns
        }
    except (yaml.YAMLError, RecursionError, KeyError, TypeError) as error:
        raise InputError("has a damaged YAML header. Save the table again.") from error
