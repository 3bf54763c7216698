"""The manual builds, and agrees with the code."""

import re
import runpy
import subprocess
import sys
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


@pytest.mark.parametrize("name", ["configuration", "api"])
def test_generated_page_is_current(name):
    page = runpy.run_path(str(ROOT / f"tools/{name}_page.py"))["page"]()
    assert page == text(f"docs/{name}.md"), "run `make docs`"


def test_the_site_builds_and_fetches_nothing(tmp_path):
    """A strict build fails on a broken link or anchor, and on a page left out of the navigation."""
    command = [sys.executable, "-m", "mkdocs", "build", "--strict", "--site-dir", tmp_path]
    built = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert built.returncode == 0, built.stderr
    for page in tmp_path.rglob("*.html"):
        html = page.read_text("utf-8")
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', html), page.name
        assert not re.search(r"\|\s*:?---", html), f"{page.name} has a table left as text"


def test_links_from_the_root_pages_lead_somewhere():
    for page in ROOT.glob("*.md"):
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", text(page.name)):
            assert (ROOT / target).exists(), f"{page.name}: {target}"


@pytest.mark.parametrize("page", ["papers", "architecture"])
def test_the_code_that_a_page_names_exists(page):
    paths = re.findall(r"`([\w/]+(?:/|\.py))`", text(f"docs/{page}.md"))
    assert paths
    for path in paths:
        assert (ROOT / ("" if path.startswith("src/") else "src/phenoz") / path).exists(), path


def test_the_architecture_has_the_layers_of_the_import_contract():
    layers = PROJECT["tool"]["importlinter"]["contracts"][0]["layers"]
    section = text("docs/architecture.md").split("## Layers")[1].split("\n## ")[0]
    rows = re.findall(r"(?m)^\| (`[^|]*) \|", section)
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
