"""Print the manual's API page, from the docstrings."""

import inspect
import re
from functools import cached_property
from importlib import import_module

import phenoz

INTRODUCTION = """\
# API

These are the public Python names. Bad input raises `phenoz.InputError`.
[From Python](python.md) has examples, and `help()` gives any name's shapes and units.
`make docs` makes this page from the docstrings."""

#: Further packages whose classes and functions are public, with the pages that describe them.
PACKAGES = {
    "phenoz.som": "maps.md",
    "phenoz.calibration": "python.md",
    "phenoz.uncertainty": "python.md",
    "phenoz.diagnostics": "checks.md",
    "phenoz.challenge": "challenge.md",
    "phenoz.clustering": "clustering.md",
    "phenoz.selection": "lenses.md",
    "phenoz.nz": "calibration.md",
    "phenoz.photometry": "catalogues.md",
    "phenoz.catalog": "catalogues.md",
    "phenoz.mock": "mocks.md",
    "phenoz.modes": "modes.md",
    "phenoz.matter": "error-model.md",
    "phenoz.cosmology.twopoint": "two-point-data.md",
    "phenoz.cosmology.pairs": "measurement.md",
    "phenoz.cosmology.theory": "theory.md",
    "phenoz.cosmology.covariance": "covariance.md",
    "phenoz.cosmology.footprint": "covariance.md",
    "phenoz.cosmology.inference": "cosmology.md",
    "phenoz.cosmology.sensitivity": "modes.md",
    "phenoz.cosmology.surveys": "forecasts.md",
    "phenoz.cosmology.scorecard": "forecasts.md",
    "phenoz.cosmology.best_bins": "forecasts.md",
    "phenoz.export": "exports.md",
    "phenoz.export.twopoint": "two-point-data.md",
}


def signature(name, value):
    """Return a call with its defaults, and without types."""
    if inspect.isclass(value) and issubclass(value, Exception):
        return name
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in inspect.signature(value).parameters.values()
        if parameter.name != "self"
    ]
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def markdown(docstring):
    """Turn a NumPy docstring's sections into lists."""
    text, *sections = re.split(r"\n\n(\w+)\n-+\n", docstring.replace("``", "`"))
    parts = [text]
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries = re.sub(r"(?m)^(\S.*)\n {4}", r"- `\1`: ", body).replace("\n    ", " ")
        parts += [f"{title}:", entries]
    return "\n\n".join(parts)


def summary(value):
    first = (inspect.getdoc(value) or "").split("\n\n")[0]
    return " ".join(first.replace("``", "`").replace("|", r"\|").split())


def members(owner):
    """Yield a table row for each documented method and property."""
    for name, member in vars(owner).items():
        if name.startswith("_"):
            continue
        if isinstance(member, property | cached_property):
            yield f"| `{name}` | {summary(member)} |"
        elif isinstance(member, classmethod | staticmethod):
            method = getattr(owner, name)
            yield f"| `{signature(f'{owner.__name__}.{name}', method)}` | {summary(method)} |"
        elif inspect.isfunction(member):
            yield f"| `{signature(name, member)}` | {summary(member)} |"


def table(rows):
    return "\n".join(["| Name | Meaning |", "|---|---|", *rows])


def entry(name):
    value = getattr(phenoz, name)
    parts = [
        f"### {name}",
        f"`{signature(f'phenoz.{name}', value)}`",
        markdown(inspect.getdoc(value)),
    ]
    if inspect.isclass(value) and (rows := list(members(value))):
        parts.append(table(rows))
    return "\n\n".join(parts)


def package(name, guide):
    module = import_module(name)
    values = {key: getattr(module, key) for key in module.__all__ if key not in phenoz.__all__}
    rows = [
        f"| `{key}` | {summary(value)} |"
        for key, value in values.items()
        if inspect.isclass(value) or inspect.isfunction(value)
    ]
    return "\n\n".join([f"### {name}", f"{summary(module)} [Its page]({guide}).", table(rows)])


def page():
    classes = [name for name in phenoz.__all__ if inspect.isclass(getattr(phenoz, name))]
    functions = [name for name in phenoz.__all__ if name not in classes]
    parts = [INTRODUCTION, "## Functions", *map(entry, functions), "## Classes"]
    parts += [
        *map(entry, classes),
        "## Further packages",
        *map(package, PACKAGES, PACKAGES.values()),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
