"""From a YAML file or a mapping to a validated configuration."""

import glob
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from phenoz.errors import InputError
from phenoz.pipeline.config.schema import Config
from phenoz.pipeline.config.yaml_text import parse_yaml

MAX_BYTES = 1_000_000
MAX_ENTRIES = 100_000
PATH_KEYS = ("path", "table", "output", "measurements", "scheduler_file", "columns")
#: Our words for those of pydantic's complaints that speak of Python.
_EXPECTED = {
    **dict.fromkeys(("list_type", "tuple_type"), "Input should be a list, as in [a, b]"),
    **dict.fromkeys(("model_type", "dict_type"), 'Input should be indented "key: value" lines'),
    "union_tag_invalid": "Input should be written without dashes or square brackets",
}

Model = TypeVar("Model", bound=BaseModel)
ConfigLike = Config | Mapping[str, Any] | str | PathLike[str]


def load_config(source: ConfigLike) -> Config:
    """Return the configuration of a run."""
    return source if isinstance(source, Config) else load(Config, source)


def load(
    model: type[Model],
    source: Mapping[str, Any] | str | PathLike[str],
    path_keys: tuple[str, ...] = PATH_KEYS,
) -> Model:
    """Validate a YAML file, or a mapping with the same keys and paths from the current folder."""
    if isinstance(source, Mapping):
        content, folder = source, Path.cwd()
    else:
        content, folder = read_yaml(Path(source)), Path(source).absolute().parent
    return validate(model, {"output": "out", **content}, folder, path_keys)


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a configuration")
        content = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold YAML keys such as wide:, deep: and injections:")
    return content


def validate(
    model: type[Model],
    content: Mapping[str, Any],
    folder: Path,
    path_keys: tuple[str, ...] = PATH_KEYS,
) -> Model:
    """Build `model` from `content`, whose paths start from `folder`; list every problem."""
    try:
        return model.model_validate(_anchored(content, folder, path_keys, iter(range(MAX_ENTRIES))))
    except ValidationError as error:
        problems = dict.fromkeys(_describe(problem) for problem in error.errors())
        inherited = {re.sub(r"^wide\b", "injections", p) for p in problems if p.startswith("wide")}
        raise InputError("\n".join(p for p in problems if p not in inherited)) from None
    except (StopIteration, RecursionError):
        raise InputError(f"the configuration has over {MAX_ENTRIES:,} entries") from None


def _anchored(
    node: Any, folder: Path, path_keys: tuple[str, ...], budget: Iterator[int], key: object = None
) -> Any:
    next(budget)  # YAML aliases can make a small file expand without end.
    if isinstance(node, Mapping):
        return {
            name: _anchored(value, folder, path_keys, budget, name) for name, value in node.items()
        }
    if isinstance(node, list | tuple):
        return [_anchored(value, folder, path_keys, budget) for value in node]
    if key in path_keys and isinstance(node, str | PathLike):
        path = Path(expanduser(node))  # noqa: PTH111, since Path raises for an unknown user
        is_pattern = key == "path" and glob.has_magic(str(path)) and not (folder / path).exists()
        return str(Path(glob.escape(str(folder)) if is_pattern else folder) / path)
    return node


def _describe(problem: Mapping[str, Any]) -> str:
    # pydantic puts the branch of a union, such as "list[str]", among the keys.
    branch = re.compile(r"(str|int|float|bool|constrained-\w+)$|.*\[")
    keys = [key for key in problem["loc"] if not (isinstance(key, str) and branch.match(key))]
    place = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys).lstrip(".")
    if problem["type"] == "missing":
        message = "this key is required"
    elif problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        expected = _EXPECTED.get(problem["type"], problem["msg"])
        message = f"{expected}, not {problem['input']!r:.60}"
        if problem["type"] == "string_type" and isinstance(problem["input"], int | float):
            message += ". If it is a name, put it in quotes"
    return f"{place or 'configuration'}: {message}"


def parse_changes(changes: list[str], option: str = "--set") -> dict[str, Any]:
    """Turn ``KEY=VALUE`` arguments into settings. Values are YAML, except column patterns."""
    settings = {}
    for change in changes:
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f'{option} takes KEY=VALUE, not "{change}"')
        is_pattern = "{band}" in value.lower()
        settings[key.strip()] = value if is_pattern else parse_yaml(value, f"{option} {key}")
    return settings
