"""What MkDocs needs to build a manual that fetches nothing, and to find our public names."""

import html
import json
import re
from itertools import groupby
from pathlib import Path

import griffe
from latex2mathml.converter import convert

EQUATION = re.compile(r'(?s)<(span|div) class="arithmatex">\\[(\[](.*?)\\[)\]]</\1>')
#: latex2mathml leaves no space around these functions' names.
FUNCTION = re.compile(r"<mi>(ln|log|exp|sin|cos)</mi>")
#: A page on disk may not start a worker from a file, but it may start one from a string.
WORKER_FROM_STRING = """\
if (location.protocol === "file:") {{
  const script = URL.createObjectURL(new Blob([{source}]));
  window.Worker = class extends Worker {{ constructor() {{ super(script); }} }};
}}
"""
# Or else our cached properties are shown as methods.
griffe.stdlib_decorators["phenoz.parallel.cached_property"] = {"cached", "property"}


def typeset(match):
    tag, latex = match[1], html.unescape(match[2])
    mathml = convert(latex, display="block" if tag == "div" else "inline")
    if unknown := re.search(r"\\[A-Za-z]+", mathml):
        raise ValueError(f"latex2mathml does not know {unknown[0]}, in {latex}")
    mathml = FUNCTION.sub(r'<mo lspace="0.15em" rspace="0.15em">\1</mo>', mathml)
    return f'<{tag} class="equation">{mathml}</{tag}>'


def on_page_content(content, **_):
    """Turn LaTeX into MathML, which browsers draw without a script."""
    return EQUATION.sub(typeset, content)


def on_post_build(config):
    """Let the theme's search run in a page that was opened from disk."""
    site = Path(config.site_dir)
    (worker,) = site.glob("assets/javascripts/workers/search.*.js")
    script = WORKER_FROM_STRING.format(source=json.dumps(worker.read_text("utf-8")))
    (site / config.extra["polyfills"][0]).write_text(script, "utf-8")


class LazyExports(griffe.Extension):
    """Read a package's public names as `phenoz.lazy.lazy_exports` does."""

    def on_module_members(self, *, mod, **_):
        if "lazy_exports" in mod.imports:
            mod.exports = [name for name, member in mod.members.items() if not member.runtime]
            for name in mod.exports:
                mod.members[name].runtime = True


class PublicParameters(griffe.Extension):
    """Leave a dataclass's private fields out of its signature."""

    def on_function(self, *, func, **_):
        public = (each for each in func.parameters if not each.name.startswith("_"))
        func.parameters = griffe.Parameters(*public)


class SharedDescriptions(griffe.Extension):
    """Keep ``flux, flux_err`` as one entry. Griffe would give both the first's type."""

    def on_object(self, *, obj, **_):
        for section in obj.docstring.parsed if obj.docstring else ():
            if section.kind is griffe.DocstringSectionKind.parameters:
                groups = groupby(section.value, key=lambda entry: entry.description)
                section.value = [as_one(*entries) for _, entries in groups]


def as_one(first, *others):
    if not others:
        return first
    names = ", ".join(entry.name for entry in (first, *others))
    return griffe.DocstringParameter(names, description=first.description)
