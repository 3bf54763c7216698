"""The command and `phenoz.run` meet their inputs in one way."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml
from small_runs import SMALL, small_survey
from surveys import exit_status
from typer.testing import CliRunner

import phenoz
from phenoz.catalog import table
from phenoz.cli.commands import app


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        ({"wide": {"weight": "w"}, "deep": {"id": "n"}}, {"wide.weight", "deep.id"}),
        ({"seed": -1, "deep": {"redshift": "zz"}}, {"seed", "deep.redshift"}),
    ],
)
def test_the_command_and_the_function_list_the_same_problems(tmp_path, changes, keys):
    path = tmp_path / "config.yaml"
    path.write_text(yaml.safe_dump(small_survey().write(tmp_path, **changes)))
    with pytest.raises(phenoz.InputError) as caught:
        phenoz.run(path)
    assert keys <= {problem.key for problem in caught.value.problems}
    command = [sys.executable, "-m", "phenoz", "run", path]
    printed = subprocess.run(command, capture_output=True, text=True).stderr
    assert printed.split() == ["error:", *str(caught.value).split()]
    assert not (tmp_path / "out").exists()


def test_each_catalogue_is_opened_once(tmp_path, monkeypatch):
    config = small_survey().write(tmp_path, **SMALL, wide={"regions": ["zp"]})
    (tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    opened, open_source = Counter(), table.open_source

    def counting(path, **layout):
        opened[Path(path).stem] += 1
        return open_source(path, **layout)

    monkeypatch.setattr(table, "open_source", counting)
    done = CliRunner().invoke(app, ["run", str(tmp_path / "config.yaml")])
    assert done.exit_code == exit_status(tmp_path / "out")
    assert opened == {"wide": 1, "deep": 1, "injections": 1}
