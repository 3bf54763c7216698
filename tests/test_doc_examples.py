"""The manual's examples: YAML is validated, commands are parsed, and the rest is run.

A block after ``<!-- not run: REASON -->`` is only parsed. Indented YAML stands under ``wide:``.
The tutorials are only parsed here, since ``make tutorials`` runs them.
"""

import re
import runpy
import shlex
import shutil
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import typer
import yaml
from astropy.table import Table
from surveys import Survey, configuration

import phenoz
from phenoz.cli.commands import app
from phenoz.commands.examples import write_demo
from phenoz.config.cosmo import CosmoConfig, load_cosmo_config
from phenoz.config.loading import load_config, parse_yaml
from phenoz.config.schema import Config
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import write_twopoint

ROOT = Path(__file__).parents[1]
CLI = typer.main.get_command(app)
FENCE = re.compile(r"(?ms)^(<!-- not run: [^\n]+ -->\n)?```(\w*)\n(.*?)^```$")
COSMO_KEYS = CosmoConfig.model_fields.keys() - Config.model_fields.keys()
COSMO = {"data": "des_y3_shear.fits", "model": "des-y3-shear", "task": "predict"}


class Block(NamedTuple):
    runs: bool
    language: str
    code: str


PAGES = {
    str(page.relative_to(ROOT)): [
        Block(not mark, language, code)
        for mark, language, code in FENCE.findall(page.read_text("utf-8"))
    ]
    for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
}
TUTORIALS = {name for name in PAGES if name.startswith("docs/tutorials/")}


def pages_with(wanted):
    return [name for name, blocks in PAGES.items() if any(map(wanted, blocks))]


def is_code(block):
    return block.runs and block.language in ("python", "sh")


def commands(code):
    lines = (shlex.split(line, comments=True) for line in code.replace("\\\n", "").splitlines())
    return [words for words in lines if words]


def completed(fragment):
    """Return a run's configuration, with the toy survey's keys for those that are left out."""
    if any(
        keys <= fragment.keys() for keys in ({"wide", "deep", "injections"}, {"wide", "spectra"})
    ):
        return fragment
    base = configuration(Path())
    base["deep"] |= {"field": "field", "area_deg2": {"COSMOS": 1.27, "X3": 1.5}}
    if "spectra" in fragment:
        del base["deep"], base["injections"]
    return base | {
        key: base[key] | value if isinstance(base.get(key), dict) else value
        for key, value in fragment.items()
    }


@pytest.mark.parametrize("page", pages_with(lambda block: True))
def test_examples_are_valid(page):
    for runs, language, code in PAGES[page]:
        if language == "yaml":
            content = parse_yaml("wide:\n" * code.startswith(" ") + code, page)
            if runs and content.keys() & COSMO_KEYS:
                replaced = {"measure": ["data"], "survey": ["data", "model"]}
                unset = {key: None for name in content for key in replaced.get(name, ())}
                load_cosmo_config(COSMO | unset | content)
            elif runs:
                load_config(completed(content))
        elif language == "python":
            compile(code, page, "exec")
        elif language == "sh":
            for words in commands(code):
                if words[0] == "phenoz":
                    CLI.commands[words[1]].make_context(words[1], words[2:])
                else:
                    assert not runs or page in TUTORIALS, (
                        f"mark this as not run: {shlex.join(words)}"
                    )
        else:
            assert language == "text" or not runs, f'a block in "{language}" cannot be tested'


def test_the_whole_configuration_runs(tmp_path):
    code = PAGES["docs/catalogues.md"][0].code
    (tmp_path / "config.yaml").write_text(code.replace("J, H, K", "J"))
    Survey().write(tmp_path)
    results = phenoz.run(tmp_path / "config.yaml")
    assert results.nz.n_bins == yaml.safe_load(code)["tomography"]["count"]


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    """The files that the examples name: a toy survey, its copies, a finished run and a vector."""
    folder, survey = tmp_path_factory.mktemp("manual"), Survey()
    survey.deep["z"][::2] = np.nan
    survey.deep["ra"], survey.deep["dec"] = np.random.default_rng(0).uniform(1, 2, (2, 3000))
    wide = survey.wide
    with chdir(folder):
        config = survey.write(Path(), modes=True, report=False)
        config["wide"]["zero_point"] = config["deep"]["zero_point"] = 30
        Path("config.yaml").write_text(yaml.safe_dump(config))
        Path("cosmo.yaml").write_text(yaml.safe_dump(COSMO | {"output": "chain", "report": False}))
        sheared = pa.table(wide | {f"{name}_1p": values for name, values in wide.items()})
        for name in ("sheared.parquet", "sheared_1p.parquet"):
            pq.write_table(sheared, name)
        short = {re.sub("flux_(e?)(rr_)?", lambda m: f"{m[1] or 'f'}_", n): wide[n] for n in wide}
        Table(wide | short).write("wide.fits")
        Table(survey.deep).write("galaxies.fits")
        write_demo("sdss", Path("demo"))

        nz, layout = phenoz.run("config.yaml").nz, Layout.of(np.geomspace(2.5, 250, 21), sources=4)
        vector = TwoPoint(layout, np.zeros(len(layout)), 1e-12 * np.eye(len(layout)), nz, None)
        write_twopoint(COSMO["data"], vector)
        for name in ("riz", "griz"):
            shutil.copytree("out", f"{name}/out")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", sorted({*pages_with(is_code)} - TUTORIALS))
def test_examples_run(page, workspace, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "work"))
    monkeypatch.setenv("PHENOZ_CACHE", str(tmp_path / "cache"))
    names = {"__name__": "__main__"}
    for block in filter(is_code, PAGES[page]):
        if block.language == "python":
            exec(compile(block.code, page, "exec"), names)
        else:
            for words in commands(block.code):
                if words[1] == "init":  # It replaces no file.
                    Path("config.yaml").unlink(missing_ok=True)
                assert not CLI.main(words[1:], standalone_mode=False), shlex.join(words)


@pytest.mark.slow
def test_the_example_on_arrays_finds_the_mocks_mean_redshift():
    names = runpy.run_path(str(ROOT / "examples/on_arrays.py"))
    assert names["nz"].mean.mean() == pytest.approx(names["wide"]["z_true"].mean(), abs=0.02)
