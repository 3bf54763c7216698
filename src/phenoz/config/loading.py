"""From a YAML file or a mapping to a validated configuration, or to all the faults of its keys.

The YAML is read as people mean it, paths are made absolute, and each of pydantic's complaints
becomes a `Problem` under the key that the user wrote.
"""

import glob
import re
from collections.abc import Iterator, Mapping
from os import PathLike, fspath
from os.path import expanduser
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails
from yaml.reader import ReaderError

from phenoz.catalog.settings import GivenTable
from phenoz.config.samples import OPTIONAL_KEYS
from phenoz.config.schema import INHERITING, Config
from phenoz.errors import InputError, Problem
from phenoz.settings import PATH_KEYS, RECORDED, UNKNOWN_KEY, Document, Origin

#: What `phenoz init` writes for a value that it cannot know.
EDIT_ME = "EDIT_ME"
MAX_BYTES = 1_000_000
MAX_ENTRIES = 100_000
#: Keys that take a name from the package, or else a path with one of these suffixes.
PRESET_KEYS, YAML_SUFFIXES = ("model", "survey"), (".yaml", ".yml", ".json")

#: Keys that hold the user's own tables, except that a response's ``table`` is a file.
_MEMORY_KEYS = ("table", "added_columns")
#: What pydantic calls the branches of a union, beside names with a bracket, such as "list[str]".
_BRANCHES = ("str", "int", "float", "bool", "constrained-str", "constrained-int")
#: Our words for those of pydantic's complaints that speak of Python.
_EXPECTED = {
    **dict.fromkeys(("list_type", "tuple_type"), "Input should be a list, as in [a, b]"),
    **dict.fromkeys(("model_type", "dict_type"), 'Input should be indented "key: value" lines'),
    "union_tag_invalid": "Input should be written without dashes or square brackets",
}
_TAG = "tag:yaml.org,2002:"
_NUMBERS = {
    "int": r"[-+]?(0|[1-9][0-9_]*|0x[0-9a-fA-F]+)",
    "float": r"[-+]?(([0-9][0-9_]*\.[0-9_]*|\.[0-9]+)([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+"
    r"|\.(inf|Inf|INF|nan|NaN|NAN))",
}
_NEEDS_QUOTES = re.compile(r"\s*([\w-]+):\s+(\{band\}.*?|[*!`%@].*?)\s*(\s#.*)?", re.IGNORECASE)

Model = TypeVar("Model", bound=BaseModel)
Whole = TypeVar("Whole", bound=Document)
ConfigSource = Mapping[str, Any] | str | PathLike[str]
ConfigLike = Config | ConfigSource
#: The keys and list indices that lead to a value.
_Place = tuple[str | int, ...]


def load_config(source: ConfigLike) -> Config:
    """Return the configuration of a run, from a YAML file or a mapping, without opening a table."""
    return source if isinstance(source, Config) else load(Config, source)


def load(model: type[Whole], source: ConfigSource, path_keys: tuple[str, ...] = PATH_KEYS) -> Whole:
    """Validate a YAML file, or a mapping with the same keys and paths from the current folder."""
    content, origin = read_source(source, path_keys)
    return validate(model, content, Path.cwd(), path_keys).with_origin(origin)


def read_source(
    source: ConfigSource, path_keys: tuple[str, ...] = PATH_KEYS, *, folder: Path | None = None
) -> tuple[dict[str, Any], Origin]:
    """Return a copy of a configuration's keys with absolute paths, and the paths' origin.

    A file's paths start from its own folder, and a mapping's from `folder` or the current one.
    """
    if isinstance(source, Mapping):
        content, origin = source, Origin(folder or Path.cwd())
    else:
        content, origin = read_yaml(Path(source)), Origin(Path(source).absolute().parent)
    return _with_absolute_paths({"output": "out", **content}, origin, path_keys), origin


def validate(
    model: type[Model],
    content: Mapping[str, Any],
    folder: Path,
    path_keys: tuple[str, ...] = PATH_KEYS,
    *,
    recorded: bool = False,
) -> Model:
    """Build settings from their keys.

    Parameters
    ----------
    model
        The schema, such as `Config`.
    content
        The keys and their values. It is not changed.
    folder
        Where relative paths start.
    path_keys
        The keys whose text is a path.
    recorded
        Whether `content` is from a ``summary.json``, which only describes the tables and maps
        that were in memory. They cannot then be opened.

    Returns
    -------
    Model
        The frozen settings.

    Raises
    ------
    InputError
        With a problem for each key at fault. A rule across keys is tested once those are sound.
    """
    content = _with_absolute_paths(content, Origin(folder), path_keys)
    unedited = list(_unedited(content))
    problems = [Problem(f"replace {EDIT_ME}, as its comment says", _spell(at)) for at in unedited]
    try:
        settings = model.model_validate(content, context={RECORDED: recorded})
    except ValidationError as error:
        problems += map(_describe, _distinct_faults(error.errors(), content, unedited))
    if problems:
        raise InputError.listing(problems)
    return settings


def read_yaml(path: Path) -> dict[str, Any]:
    """Return the mapping in a YAML file."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path} is over {MAX_BYTES:,} bytes, so it is not a configuration")
        content = parse_yaml(path.read_bytes(), str(path))
    except OSError as error:
        raise InputError(f"cannot read the configuration {path}: {error.strerror}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} must hold YAML keys such as wide: and spectra:")
    return content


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


def _holds_a_table(key: object, section: object) -> bool:
    return key in _MEMORY_KEYS and section != "response"


def _with_absolute_paths(
    content: Mapping[str, Any], origin: Origin, path_keys: tuple[str, ...]
) -> dict[str, Any]:
    """Return a copy of `content`, and list in `origin` how each path was written."""
    folder = origin.folder
    budget = iter(range(MAX_ENTRIES))  # YAML aliases can make a small file expand without end.

    def copy(node: Any, key: object = None) -> Any:
        next(budget)
        if isinstance(node, Mapping):
            return {k: v if _holds_a_table(k, key) else copy(v, k) for k, v in node.items()}
        if isinstance(node, list | tuple):
            return [copy(value) for value in node]
        if not isinstance(node, str | PathLike) or node == EDIT_ME:
            return node
        if key not in path_keys and not (key in PRESET_KEYS and Path(node).suffix in YAML_SUFFIXES):
            return node
        path = Path(expanduser(node))  # noqa: PTH111, since Path raises for an unknown user
        is_pattern = key == "path" and glob.has_magic(str(path)) and not (folder / path).exists()
        absolute = str(Path(glob.escape(str(folder)) if is_pattern else folder) / path)
        origin.written[absolute] = fspath(node)
        return absolute

    try:
        return dict(copy(content))
    except (StopIteration, RecursionError):
        raise InputError(f"the configuration has over {MAX_ENTRIES:,} entries") from None


def _unedited(node: Any, place: _Place = ()) -> Iterator[_Place]:
    if isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else enumerate(node):
            if not _holds_a_table(key, place[-1] if place else None):
                yield from _unedited(value, (*place, key))
    elif isinstance(node, str) and node == EDIT_ME:
        yield place


def _distinct_faults(
    faults: list[ErrorDetails], content: Mapping[str, Any], unedited: list[_Place]
) -> list[ErrorDetails]:
    """Leave out the faults that only follow from an EDIT_ME, or from the wide sample's."""
    places = [*unedited, *map(_place, faults)]
    faulty_wide = any(place[:1] == ("wide",) for place in places)

    def is_inherited(place: _Place) -> bool:
        for _, (key, *others) in INHERITING:
            if place[:1] == (key,) and isinstance(section := content.get(key), Mapping):
                absent = not all(isinstance(content.get(other), Mapping) for other in others)
                own = len(place) > 1 and place[1] in (*section, "path")
                return (faulty_wide or absent) and not own
        return False

    return [f for f in faults if _place(f) not in unedited and not is_inherited(_place(f))]


def _place(fault: ErrorDetails) -> _Place:
    """Return where a fault is, in the keys that the user wrote."""
    *steps, last = fault["loc"] or ("[]",)
    if isinstance(fault["input"], GivenTable):
        last = "table"
    steps = [step for step in steps if not _is_branch(step)]
    return (*steps, last) if fault["type"] == UNKNOWN_KEY or not _is_branch(last) else (*steps,)


def _is_branch(step: str | int) -> bool:
    return isinstance(step, str) and (step in _BRANCHES or "[" in step)


def _spell(place: _Place) -> str | None:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in place)
    return "".join(steps).lstrip(".") or None


def _describe(fault: ErrorDetails) -> Problem:
    kind, place, given = fault["type"], _place(fault), fault["input"]
    if kind == UNKNOWN_KEY:
        place, message = place[:-1], fault["msg"]
    elif kind == "missing":
        message = "this key is required"
    elif kind == "value_error":
        message = str(fault["ctx"]["error"])
    else:
        message = f"{_EXPECTED.get(kind, fault['msg'])}, not {given!r:.60}"
        if kind == "string_type" and isinstance(given, int | float):
            message += ". If it is a name, put it in quotes"
    return Problem(message, _spell(place))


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
