"""A stage's key follows its arguments and its code, and nothing else."""

import logging
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from scipy import sparse
from surveys import Survey

import phenoz
from phenoz.code_digest import modules_used
from phenoz.runtime.keys import StageKeys
from phenoz.runtime.store import Store

calls = []


@dataclass(frozen=True)
class Value:
    content: object


def stage(*args, **kwargs):
    pass


def key(*args, **kwargs):
    return StageKeys().key(stage, args, kwargs)


def test_different_arguments_have_different_keys():
    eye = np.eye(2)
    values = [
        *(
            None,
            0,
            0.0,
            False,
            "0",
            "",
            [],
            [[]],
            [0],
            [0, 0],
            [[0], 0],
            [[0, 0]],
            {"a": 0},
            {"b": 0},
        ),
        *(eye, eye.ravel(), eye.astype(np.float32), eye[::-1], np.array(["a"]), np.array(["b"])),
        *(sparse.csr_array(eye), sparse.csr_array(eye[::-1]), Value(0), Value(1), Value(eye)),
        *(partial(stage, 0), partial(stage, 1), partial(key, 0), partial(stage, seed=0)),
    ]
    assert len(set(map(key, values))) == len(values)


def test_equal_content_has_one_key_however_the_work_is_shared():
    array = np.arange(6.0).reshape(2, 3)
    assert key(array, a=1, b=2) == key(np.asfortranarray(array), b=2, a=1, workers=object())


def test_what_could_see_more_than_its_arguments_is_refused():
    for call in (lambda: StageKeys().key(lambda: 1, (), {}), lambda: key(object())):
        with pytest.raises(TypeError, match="cannot be keyed"):
            call()


def test_the_wide_pass_uses_its_kernels_and_not_the_later_stages():
    used = modules_used("phenoz.pipeline.wide")
    assert {
        "phenoz.som.kernels.cpu.somf",
        "phenoz.simd.lanes",
        "phenoz.catalog.formats.fits",
    } <= used
    later = {"mock", "report", "commands", "uncertainty", "clustering", "cosmology", "diagnostics"}
    assert not later & {name.split(".")[1] for name in used}
    assert "phenoz.calibration.estimator" not in used
    assert "phenoz.export.twopoint.fits_format" in modules_used("phenoz.pipeline.compress")


def test_only_an_edit_to_code_in_use_changes_the_digest(tmp_path):
    source = Path(phenoz.__file__).parent
    copy = shutil.copytree(
        source, tmp_path / "phenoz", ignore=shutil.ignore_patterns("__pycache__")
    )
    script = (
        "from phenoz.code_digest import code_digest; print(code_digest('phenoz.pipeline.wide'))"
    )

    def digest_after(name, text):
        (copy / name).write_text((copy / name).read_text("utf-8") + text, "utf-8")
        return subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path)

    first = digest_after("mock/presets.py", "")
    assert digest_after("mock/presets.py", "UNRELATED = 1\n") == first
    assert digest_after("simd/lanes.py", "\n# A comment.\n") == first
    assert digest_after("simd/lanes.py", "WIDTH = 8\n") != first


def test_stages_after_an_input_that_reads_the_same_are_kept(tmp_path, caplog):
    survey = Survey(n_wide=2000, n_deep=800)

    def computed(**changes):
        caplog.clear()
        with caplog.at_level(logging.INFO, "phenoz.runtime.store"):
            phenoz.run(config | changes)
        return {text.split(":")[0] for text in caplog.messages if text.endswith("computed")}

    config = survey.write(tmp_path)
    computed()
    (tmp_path / "deep.parquet").touch()
    assert computed() == set()
    pq.write_table(pq.read_table(path := tmp_path / "deep.parquet"), path, compression="gzip")
    assert computed() == {"deep_sample"}
    assert computed(wide=config["wide"] | {"area_deg2": 100}) == set()
    with_area = {"postprocessing", "colour_offsets", "diagnostics", "uncertainty"}
    assert computed(deep=config["deep"] | {"area_deg2": 2.0}) == with_area


def doubled(value) -> int:
    calls.append("computed")
    return 2 * value


def test_a_new_stage_runs_before_the_digests_and_a_stored_one_is_reused_after_them(tmp_path):
    calls.clear()
    for _ in range(2):
        store = Store(tmp_path, begin_digests=lambda: partial(calls.append, "digested"))
        assert store.run_ahead("doubled", doubled, 3) == 6
        store.catch_up()
    assert calls == ["computed", "digested", "digested"]
