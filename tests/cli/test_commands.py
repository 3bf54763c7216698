import json
import re
import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml
from surveys import Survey

from phenoz import InputError
from phenoz.cli.commands import app
from phenoz.commands.examples import write_demo


def phenoz(*arguments):
    command = [sys.executable, "-m", "phenoz", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_demo_prints_estimates_near_the_truth_and_assign_follows(tmp_path):
    done = phenoz("demo", "--output", tmp_path)
    assert done.returncode == 0, done.stderr
    differences = [float(text) for text in re.findall(r"[+-]0\.\d{4}", done.stdout)]
    assert len(differences) == 4
    assert max(map(abs, differences)) < 0.005  # Three sigma of shot noise in the widest bin.
    before, _, ending = done.stdout.partition("true mean z")
    assert "Report: " in before
    assert "This n(z) can be used" in ending

    more = tmp_path / "more"
    done = phenoz(
        "assign",
        tmp_path / "out",
        tmp_path / "wide.parquet",
        "--output",
        more,
        "--set",
        "select=null",
    )
    assert done.returncode == 0, done.stderr
    assert json.loads((more / "assigned.json").read_text())["rows"]["wide"]["used"] == 5000


def test_bad_input_exits_with_2_and_no_traceback(tmp_path):
    config = Survey().write(tmp_path, deep={"redshift": "zed"}, seed=-1)
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    done = phenoz("run", tmp_path / "config.yaml")
    assert done.returncode == 2
    assert "deep.redshift" in done.stderr
    assert "seed" in done.stderr
    assert "Traceback" not in done.stderr


def test_the_maps_load_without_the_readers():
    code = "import sys, phenoz.som; sys.exit('pyarrow' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "phenoz", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in done.stderr.splitlines()}
    assert "typer" in loaded
    heavy = {"astropy", "h5py", "matplotlib", "numba", "numpy", "pyarrow", "pydantic", "scipy"}
    assert not loaded & heavy


def test_init_and_check_lead_to_the_next_step(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Survey(n_wide=900, n_deep=400).write(tmp_path)
    app(["init", "deep.parquet", "wide.parquet", "--output", "my run.yaml"], standalone_mode=False)
    assert capsys.readouterr().out.endswith("edit it, then run: phenoz check 'my run.yaml'\n")
    config = tmp_path / "my run.yaml"
    config.write_text(config.read_text().replace("EDIT_ME", "1.5"))
    app(["check", config.name], standalone_mode=False)
    printed = capsys.readouterr().out
    assert re.search(r"Estimates.* seconds.* MB of memory and .* MB of disk", printed)
    assert printed.endswith("Next: phenoz run 'my run.yaml'\n")


def test_a_demo_keeps_an_edited_configuration(tmp_path):
    config = write_demo("sdss", tmp_path)
    config.write_text("edited")
    with pytest.raises(InputError, match="differs"):
        write_demo("sdss", tmp_path)
    assert config.read_text() == "edited"


def test_a_mock_is_written_at_any_size_and_keeps_an_edited_configuration(tmp_path):
    effects = "--ideal", "--on", "redshift-failures"
    done = phenoz("mock", "des-y3-source", tmp_path, "--galaxies", "1e3", *effects)
    assert done.returncode == 0, done.stderr
    assert pq.read_metadata(tmp_path / "wide.parquet").num_rows == 1000
    assert "targeted" in pq.read_schema(tmp_path / "spectra.parquet").names
    (tmp_path / "config.yaml").write_text("edited")
    assert phenoz("mock", "des-y3-source", tmp_path).returncode == 2
    assert (tmp_path / "config.yaml").read_text() == "edited"
