"""The manual agrees with the code. `test_site.py` builds it."""

import re
import runpy
import tomllib
from pathlib import Path

import pytest
import typer
import yaml

import phenoz
from phenoz.cli.commands import app

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def text(name):
    return (ROOT / name).read_text("utf-8")


def test_the_configuration_page_is_current():
    page = runpy.run_path(str(ROOT / "tools/configuration_page.py"))["page"]()
    assert page == text("docs/configuration.md"), "run `make docs`"


def test_the_written_pages_hold_at_most_24000_words():
    written = set(ROOT.glob("docs/**/*.md")) - {ROOT / "docs/configuration.md"}
    assert sum(len(text(page).split()) for page in written) <= 24_000


def test_links_from_the_root_pages_lead_somewhere():
    for page in ROOT.glob("*.md"):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text(page.name)):
            assert (ROOT / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize(
    "page", ["docs/papers.md", "docs/developing.md", "src/phenoz/pipeline/__init__.py"]
)
def test_the_code_that_a_page_names_exists(page):
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", text(page))
    assert paths
    for path in paths:
        assert (ROOT / ("" if path.startswith("src/") else "src/phenoz") / path).exists(), path


def test_the_diagram_has_the_layers_of_the_import_contract():
    layers = PROJECT["tool"]["importlinter"]["contracts"][0]["layers"]
    rows = re.findall(r'class="layer"[^>]*>([^<]+)', text("docs/layers.svg"))
    assert [re.findall(r"\w+", row) for row in rows] == [layer.split(" | ") for layer in layers]


def test_the_first_page_lists_every_command():
    listed = re.findall(r"(?m)^\| `phenoz (\w+)`", text("docs/index.md"))
    assert sorted(listed) == sorted(typer.main.get_command(app).commands)


def test_every_validation_check_has_one_table_and_one_outcome():
    checks = [f.stem for f in ROOT.glob("validation/*.py") if "def main():" in text(f)]
    pages = "".join(text(page) for page in ROOT.glob("validation/results/*.md"))
    marked = re.findall(r"(?s)<!-- (\w+) -->\n(.*?)<!-- end -->", pages)
    row = r"(?m)^\| \[`(\w+)`.*\| (?:Passed|\*\*Failed\*\*|Smoke test|Skipped) \|"
    listed = re.findall(row, text("validation/results/README.md"))
    assert sorted(name for name, _ in marked) == sorted(listed) == sorted(checks)
    for name, results in marked:
        assert re.search(r"commit `[0-9a-f]{7,}` \(\d{4}-\d\d-\d\d\)", results), name


def test_the_citation_has_this_version_and_both_papers():
    citation = yaml.safe_load(text("CITATION.cff"))
    assert citation["version"] == phenoz.__version__ == PROJECT["project"]["version"]
    first_authors = [paper["authors"][0]["family-names"] for paper in citation["references"]]
    assert first_authors == ["Campos", "Giannini"]


def test_nothing_says_to_install_from_a_registry():
    for file in [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("src/**/*.py")]:
        assert not re.search(r"pip install .?phenoz", text(file)), file
