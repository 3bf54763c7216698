"""YAML as people type it, without the readings that would surprise them."""

import re
from typing import Any

import yaml
from yaml.reader import ReaderError

from phenoz.errors import InputError
from phenoz.pipeline.config.inheritance import OPTIONAL_KEYS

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
