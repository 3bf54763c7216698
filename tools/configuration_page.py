"""Print the manual's configuration page, from the schema."""

import json
from typing import get_args, get_origin

from pydantic import BaseModel

from phenoz.catalog import CatalogSettings, TableSettings
from phenoz.config.cosmo import CosmoConfig
from phenoz.config.models import ModelConfig
from phenoz.config.schema import Config
from phenoz.config.surveys import SurveyConfig

INTRODUCTION = """\
# Configuration

A configuration is a YAML file. Paths start from its folder, and an unknown key is an error. A key
that is "required" is needed only if its section is given, and `NAME` stands for a name that you
choose. This page is made from the schema by `make docs`."""
TABLE_KEYS = [name for name in TableSettings.model_fields if name != "path"]
ANY_TABLE = (
    "Beside the `path` of any table of galaxies or points: a catalogue, redshifts, a reference "
    "sample, random points or shapes. From Python, [`table`](catalogues.md#tables-in-memory) may "
    "stand for `path`."
)


def sections(annotation, path=""):
    """Return the settings classes within a type, each with the keys that lead to it."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {annotation: path}
    path += "NAME." * (get_origin(annotation) is dict)
    return {
        model: keys for each in get_args(annotation) for model, keys in sections(each, path).items()
    }


def rows(model, prefix="", skip=(), nested=True):
    for name, field in model.model_fields.items():
        if name in skip:
            continue
        if field.description:
            default = "required" if field.is_required() else default_text(field.default)
            meaning = field.description.replace("|", r"\|")
            yield f"| `{prefix}{name}` | {default} | {meaning} |"
        for inner, path in sections(field.annotation).items() if nested else ():
            yield from rows(inner, f"{prefix}{name}.{path}", skip=table_keys(inner))


def table_keys(model):
    """Return the keys that a section shares with every table, which are listed once."""
    return TABLE_KEYS if issubclass(model, TableSettings) else ()


def default_text(value):
    if value is None or value in ([], "") or isinstance(value, BaseModel):
        return ""
    return f"`{json.dumps(value)}`".replace('"', "")


def summary_of(model):
    return " ".join(model.__doc__.split())


def table(title, summary, lines):
    return "\n".join(
        [f"## {title}\n", f"{summary}\n", "| Key | Default | Meaning |", "|---|---|---|", *lines]
    )


def page(root=Config):
    inner = {name: sections(field.annotation) for name, field in root.model_fields.items()}
    inner = {name: next(iter(models)) for name, models in inner.items() if models}
    parts = [
        INTRODUCTION,
        table("Top level", "Beside the sections below.", rows(root, skip=inner)),
        table("Any table", ANY_TABLE, rows(TableSettings, skip=["path"])),
        table(
            "Any catalogue",
            "Under `wide`, `deep`, `injections` or `spectra`.",
            rows(CatalogSettings, skip=TABLE_KEYS),
        ),
    ]
    for name, model in inner.items():
        shared = CatalogSettings.model_fields if issubclass(model, CatalogSettings) else ()
        summary = summary_of(model)
        if name == "spectra":  # It has no keys but those of deep.
            parts.append(f"## {name}\n\n{summary}")
        else:
            parts.append(table(name, summary, rows(model, skip=shared)))
    parts += [
        table("phenoz cosmo", "The keys of its own configuration.", rows(CosmoConfig)),
        table("Your own model", summary_of(ModelConfig), rows(ModelConfig, nested=False)),
        table("Your own survey", summary_of(SurveyConfig), rows(SurveyConfig)),
    ]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    print(page(), end="")
