"""The docstrings of the public names are complete, and no class's name is ambiguous."""

import ast
import dataclasses
import importlib
import inspect
import re
from collections import defaultdict
from functools import cached_property
from pathlib import Path

import pytest

import phenoz

SOURCE = Path(phenoz.__file__).parent
FILES = sorted(SOURCE.rglob("*.py"))
SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def module_name(path):
    return ".".join(path.relative_to(SOURCE.parent).with_suffix("").parts).removesuffix(".__init__")


def public_objects():
    """Return each exported function and class, and those classes' public methods, by full name."""
    exported = []
    for path in FILES:
        if "__all__" in path.read_text():
            module = importlib.import_module(module_name(path))
            exported += [getattr(module, name) for name in getattr(module, "__all__", ())]
    methods = [
        getattr(each, name)
        for each in filter(inspect.isclass, exported)
        for name in dir(each)
        if name == "__call__" or not name.startswith("_")
        if inspect.isroutine(getattr(each, name, None))
        and not isinstance(getattr(each, name), cached_property)
    ]
    return {
        f"{each.__module__}.{each.__qualname__}": each
        for each in exported + methods
        if inspect.isclass(each) or inspect.isroutine(each)
        if (getattr(each, "__module__", None) or "").startswith("phenoz")
    }


PUBLIC = public_objects()


def sections(docstring):
    _, *parts = SECTION.split(docstring)
    bodies = defaultdict(str)
    for title, body in zip(parts[::2], parts[1::2], strict=True):
        bodies[title] += body
    return bodies


def names_described(docstring):
    """Return the names in backticks, and those that head an entry of Parameters or Attributes."""
    names = set(re.findall(r"`\**(\w+)`", docstring))
    for title in ("Parameters", "Attributes"):
        for line in sections(docstring)[title].splitlines():
            if entry := re.fullmatch(r"(\**\w+(?:, \**\w+)*)(?: :.*)?", line):
                names.update(re.findall(r"\w+", entry[1]))
    return names


def full_docstring(thing):
    """Return a docstring, with those of a class's bases or of the method that it refers to."""
    if inspect.isclass(thing):
        # A dataclass without a docstring is given its signature for one.
        texts = [
            inspect.cleandoc(each.__doc__)
            for each in thing.__mro__
            if each.__module__.startswith("phenoz")
            and each.__doc__
            and not each.__doc__.startswith(f"{each.__name__}(")
        ]
        return "\n\n".join(texts)
    text = inspect.getdoc(thing) or ""
    if reference := re.search(rf"See `(\w+\.{thing.__name__})`", text):
        (target,) = (each for name, each in PUBLIC.items() if name.endswith(f".{reference[1]}"))
        return f"{inspect.getdoc(target)}\n\n{text}"
    return text


def parameters(thing):
    if inspect.isclass(thing):
        if dataclasses.is_dataclass(thing):
            return [field.name for field in dataclasses.fields(thing) if field.init]
        if hasattr(thing, "_fields"):
            return list(thing._fields)
        thing = thing.__init__
        if not getattr(thing, "__module__", "").startswith("phenoz"):
            return []
    return [name for name in inspect.signature(thing).parameters if name not in ("self", "cls")]


def faults(thing):
    text = full_docstring(thing)
    if not text:
        return ["no docstring"]
    described = names_described(text)
    missing = [name for name in parameters(thing) if name not in described and name[0] != "_"]
    if not inspect.isclass(thing):
        returns = inspect.signature(thing).return_annotation not in (None, "None")
        if returns and not (text.startswith("Return") or {"Returns", "Yields"} & {*sections(text)}):
            missing.append("what it returns")
    return missing


@pytest.mark.parametrize("package", sorted({name.split(".")[1] for name in PUBLIC}))
def test_docstrings_name_every_parameter_and_what_is_returned(package):
    incomplete = [
        f"{name}: {', '.join(missing)}"
        for name, thing in PUBLIC.items()
        if name.split(".")[1] == package and (missing := faults(thing))
    ]
    assert not incomplete, "\n".join(incomplete)


def test_an_incomplete_docstring_is_noticed():
    def scale(flux, factor, *, offset) -> float:
        """Multiply by `factor`, after an offset.

        Parameters
        ----------
        flux
            Before the offset.
        """

    assert faults(scale) == ["offset", "what it returns"]
    assert "phenoz.calibration.estimator.CellEstimator.share_out" in PUBLIC


def test_no_two_classes_share_a_name():
    modules = defaultdict(list)
    for path in FILES:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                modules[node.name].append(module_name(path))
    assert {name: each for name, each in modules.items() if len(each) > 1} == {}
