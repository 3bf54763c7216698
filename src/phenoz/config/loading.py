"""From a YAML file or a mapping to a validated configuration."""

import glob
import re
from collections.abc import Iterator, Mapping
from os import PathLike
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from yaml.reader import ReaderError

from phenoz.catalog.settings import GivenTable
from phenoz.config.samples import OPTIONAL_KEYS
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.settings import RECORDED

_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?(0|[1-9][0-9_]*|0x[0-9a-fA-F]+)",
    "float": r"[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.(inf|Inf|INF|nan|NaN|NAN))",
}
_NEEDS_QUOTES = re.compile(r"\s*([\w-]+):\s+(\{band\}.*?|[*!`%@].*?)\s*(\s#.*)?", re.IGNORECASE)


class _Loader(yaml.SafeLoader):
    """Safe YAML in which ``1e8`` is a number, and ``010``, ``1:30`` and dates are text."""

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()
        if getattr(event, "tag", None):  # YAML would drop the ! of "select: ! bad".
            raise _problem("a value cannot begin with !", event.start_mark)
        return super().compose_node(parent, index)

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        """Refuse a repeated key. A key left empty is not set, unless null means "none" there."""
        node, seen = super().compose_mapping_node(anchor), set()
        for key, value in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _problem("a key must be a plain name", key.start_mark)
            if key.value in seen:
                raise _problem(f"{key.value} is given twice", key.start_mark)
            if node.flow_style and _is_empty(value):
                raise _problem(f'"{key.value}" is in braces without ": value"', key.start_mark)
            seen.add(key.value)
        node.value = [(k, v) for k, v in node.value if not _is_empty(v) or k.value in OPTIONAL_KEYS]
        return node


_Loader.yaml_implicit_resolvers = {
    first: [pair for pair in pairs if pair[0].removeprefix(_TAG) in ("bool", "null", "merge")]
    for first, pairs in yaml.SafeLoader.yaml_implicit_resolvers.items()
}
for _kind, _pattern in _NUMBERS.items():
    _Loader.add_implicit_resolver(_TAG + _kind, re.compile(f"{_pattern}$"), list("-+.0123456789"))


def _is_empty(node: yaml.Node) -> bool:
    return node.tag == f"{_TAG}null" and not node.value


def _problem(text: str, mark: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=text, problem_mark=mark)


def parse_yaml(text: str | bytes, origin: str) -> Any:
    """Parse YAML, naming `origin` and the line in any error."""
    try:
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {_explain(error)}") from None
    except ReaderError:
        raise InputError(f"{origin} is not plain text. Save it as UTF-8.") from None
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{origin} is not valid YAML: {error}") from None


def _explain(error: yaml.MarkedYAMLError) -> str:
    # A key without its colon is noticed only on the line after it.
    mark: Any = error.context_mark if "simple key" in (error.context or "") else error.problem_mark
    *above, line = mark.buffer.splitlines()[: mark.line + 1]
    line = line.rstrip("\0")[:200]
    remedy = _remedy(line)
    if {"\t", "\N{NO-BREAK SPACE}"} & set("".join(above[-1:]) + line):
        remedy = "Use plain spaces, not tabs or the no-break spaces of a web page."
    return f"{error.problem}, in line {mark.line + 1}:\n{line}\n{remedy}"


def _remedy(line: str) -> str:
    if match := _NEEDS_QUOTES.fullmatch(line):
        quote = "'" if '"' in match[2] else '"'
        return f"Put the value in quotes: {match[1]}: {quote}{match[2]}{quote}"
    if "{band}" in line.lower():
        return 'Put each column pattern in quotes, as in "{band}_flux".'
    return (
        'Check it and the line above: write each key once, as "key: value", indent the keys of a '
        "section alike, and put text with symbols in single quotes."
    )


MAX_BYTES = 1_000_000
MAX_ENTRIES = 100_000
PATH_KEYS = ("path", "table", "output", "measurements", "scheduler_file", "columns")
#: Keys that hold the user's own tables, except that a response's ``table`` is a file.
_MEMORY_KEYS = ("table", "added_columns")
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
    *,
    recorded: bool = False,
) -> Model:
    """Build `model` from `content`, whose paths start from `folder`; list every problem.

    Set `recorded` for the ``config`` of a ``summary.json``, in which a table or a map that was in
    memory is only described.
    """
    try:
        content = _anchored(content, folder, path_keys, iter(range(MAX_ENTRIES)))
        return model.model_validate(content, context={RECORDED: recorded})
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
            name: value
            if name in _MEMORY_KEYS and key != "response"
            else _anchored(value, folder, path_keys, budget, name)
            for name, value in node.items()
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
    if isinstance(problem["input"], GivenTable):
        keys[-1] = "table"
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
