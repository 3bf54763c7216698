import re
import runpy
from pathlib import Path

import yaml
from surveys import Survey

import phenoz

ROOT = Path(__file__).parents[1]


def test_configuration_page_is_current():
    page = runpy.run_path(str(ROOT / "tools/configuration_page.py"))["page"]()
    assert page == (ROOT / "docs/configuration.md").read_text(), "run `make docs`"


def test_readme_configuration_runs(tmp_path):
    text = re.search(r"```yaml\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)[1]
    (tmp_path / "config.yaml").write_text(text.replace("J, H, K", "J"))
    Survey().write(tmp_path)
    results = phenoz.run(tmp_path / "config.yaml")
    assert results.nz.n_bins == yaml.safe_load(text)["tomography"]["count"]


def test_links_between_pages_lead_somewhere():
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
