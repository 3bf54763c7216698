"""The short cuts of ``phenoz run`` change no result, and keep none that is stale."""

import subprocess
import sys

import pyarrow.parquet as pq
import pytest
import yaml
from small_runs import SMALL, results_in, small_survey

import phenoz

pytestmark = pytest.mark.slow


def command(path):
    """Return the finished process, and whether it loaded the stages."""
    words = [sys.executable, "-X", "importtime", "-m", "phenoz", "run", str(path)]
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    return done, "phenoz.pipeline.stages" in done.stderr


def test_a_rerun_is_skipped_only_while_nothing_has_changed(tmp_path):
    config = small_survey().write(tmp_path) | SMALL | {"report": True, "output": "out"}
    (path := tmp_path / "config.yaml").write_text(yaml.safe_dump(config))
    first, _ = command(path)
    written = results_in(tmp_path / "out")
    again, worked = command(path)
    assert not worked and (again.returncode, again.stdout) == (first.returncode, first.stdout)

    (tmp_path / "out").rename(tmp_path / "first")
    phenoz.run(path)
    assert results_in(tmp_path / "out") == written

    command(path)
    wide = tmp_path / config["wide"]["path"]
    pq.write_table(pq.read_table(wide)[:900], wide)
    assert "from 900 galaxies" in command(path)[0].stdout

    (tmp_path / "out" / "nz.txt").write_text("mine")
    refused, _ = command(path)
    assert refused.returncode == 2 and "has been edited" in refused.stderr
