"""Changed inputs are never served from the store, and results say which inputs made them."""

import hashlib
import os
import shutil
import zlib
from contextlib import contextmanager, nullcontext

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml
from numpy.testing import assert_allclose
from small_runs import SMALL, later_stages, results_in, small_survey
from surveys import assignments, configuration, means, rows_of

import phenoz
from phenoz import InputError
from phenoz.catalog import Catalog, CatalogSettings, fingerprints
from phenoz.config.loading import load_config
from phenoz.pipeline.provenance import has_fingerprint, named_paths
from phenoz.runtime.job_notes import note_digests


def write(path, columns):
    """Write a file whose size does not depend on its values."""
    pq.write_table(pa.table(columns), path, compression="none", use_dictionary=False)


@contextmanager
def in_disguise(path):
    """Let a file be rewritten, and give it back its time of modification, as ``cp -p`` does."""
    before = path.stat()
    yield
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size


def changed(first, second):
    old, new = first.summary["inputs"], second.summary["inputs"]
    return {key for key in old if old[key] != new[key]}


def test_catalogues_and_response_tables_rewritten_in_disguise(tmp_path):
    survey, grid = small_survey(), tmp_path / "response.npy"
    spectra, z = tmp_path / "spectra.parquet", {"id": survey.deep["id"], "z": survey.deep["z"]}
    response = {"table": str(grid), "snr": "flux_i / flux_err_i", "size_ratio": "zp + 1"}
    redshift = [{"path": str(spectra), "id": "id", "redshift": "z", "kind": "spectroscopic"}]
    config = survey.write(
        tmp_path, **SMALL, deep={"redshift": redshift}, wide={"response": response}
    )
    write(spectra, z)
    np.save(grid, np.ones((2, 2)))
    first = phenoz.run(config)
    before = means(first)

    with in_disguise(spectra):
        write(spectra, z | {"z": z["z"] + 0.5})
    second = phenoz.run(config)
    assert_allclose(means(second), before + 0.5, atol=1e-6)
    assert changed(first, second) == {"redshifts[0]"}

    with in_disguise(grid):
        np.save(grid, np.full((2, 2), 0.5))
    assert changed(second, phenoz.run(config)) == {"wide", "injections"}
    assert_allclose(assignments(first.folder)["weight"], 0.5)


@pytest.mark.slow
def test_measurements_and_jacobians_rewritten_in_disguise(tmp_path):
    survey = small_survey()
    z = np.split(np.sort(survey.wide["z_true"]), 2)
    config = survey.write(tmp_path, **SMALL) | later_stages(tmp_path, z)
    first = phenoz.run(config)
    assert first.summary["modes"]["count"] == 2

    with in_disguise(tmp_path / "wz.npz"), in_disguise(tmp_path / "means.npz"):
        later_stages(tmp_path, [part + 0.02 for part in z])
    second = phenoz.run(config)
    used, given = (np.load(tmp_path / name) for name in ("out/clustering/reference.npz", "wz.npz"))
    with used, given:
        assert_allclose(used["w"], given["w"])
    # The Jacobian was written again too, but with the same content.
    assert changed(first, second) == {"clustering.references[0].measurements"}

    arrays = dict(np.load(tmp_path / "means.npz"))
    arrays["jacobian"][1] = 0
    with in_disguise(tmp_path / "means.npz"):
        np.savez(tmp_path / "means.npz", **arrays)
    third = phenoz.run(config)
    assert third.summary["modes"]["count"] == 1
    assert changed(second, third) == {"modes.jacobian.path"}


@pytest.fixture
def in_parts(tmp_path):
    """A configuration whose wide sample is a folder, with half of its rows still to come."""
    survey = small_survey()
    (tmp_path / "parts").mkdir()
    write(tmp_path / "parts/1.parquet", rows_of(survey.wide, slice(500)))
    config = survey.write(tmp_path, **SMALL, wide={"path": str(tmp_path / "parts")})
    return config, rows_of(survey.wide, slice(500, None))


@pytest.mark.parametrize("pattern", ["parts", pytest.param("parts/*", marks=pytest.mark.slow)])
def test_a_file_added_between_runs_is_read(tmp_path, in_parts, pattern):
    config, rest = in_parts
    config["wide"]["path"] = str(tmp_path / pattern)
    assert phenoz.run(config).summary["rows"]["wide"]["used"] == 500
    write(tmp_path / "parts/2.parquet", rest)
    assert phenoz.run(config).summary["rows"]["wide"]["used"] == 1000


@pytest.mark.parametrize(
    ("step", "name", "verb"),
    [("Assigning galaxies", "1", "changed"), ("Writing assignments", "0", "appeared")],
)
def test_a_change_during_a_run_gives_no_result(tmp_path, in_parts, step, name, verb):
    (config, rest), path = in_parts, tmp_path / f"parts/{name}.parquet"

    def meddle(description, done, _):
        if (description, done) == (step, 1):
            with in_disguise(tmp_path / "parts/1.parquet") if name == "1" else nullcontext():
                write(path, rest)

    with pytest.raises(InputError, match=rf"wide.path: .*{name}.parquet {verb} during the run"):
        phenoz.run(config, progress=meddle)
    assert not results_in(tmp_path / "out")
    assert bool(list(tmp_path.glob("out/store/wide_cells-*"))) == (step == "Writing assignments")


def test_results_record_what_made_them(tmp_path):
    config = small_survey().write(tmp_path, **SMALL, seed=5)
    summary = phenoz.run(config).summary
    assert (summary["phenoz_version"], summary["seed"]) == (phenoz.__version__, 5)
    assert summary["inputs"].keys() == {"wide", "deep", "injections", "redshifts[0]"}
    assert phenoz.run(summary["config"] | {"output": tmp_path / "again"}).summary == summary
    more = phenoz.assign(tmp_path / "out", tmp_path / "wide.parquet", output=tmp_path / "more")
    assert more["inputs"]["wide"] == summary["inputs"]["wide"]


def test_a_project_that_is_moved_keeps_its_stages_and_finds_its_files(tmp_path, caplog):
    first, second = tmp_path / "first", tmp_path / "second [2]"
    first.mkdir()
    text = yaml.safe_dump(small_survey().write(first, **SMALL)).replace(f"{first}/", "")
    (first / "config.yaml").write_text(text.replace("wide.parquet", "./wid*.parquet"))
    summary = phenoz.run(first / "config.yaml").summary
    assert summary["config"]["wide"]["path"] == "./wid*.parquet"
    assert not any(bytes(tmp_path) in content for content in results_in(first / "out").values())

    alone = shutil.copytree(first / "out", tmp_path / "alone")
    shutil.copytree(first, second, copy_function=shutil.copyfile)
    assert phenoz.Results.open(alone).config["deep"]["path"] == str(first / "deep.parquet")
    shutil.rmtree(first)
    (second / "deep.parquet").chmod(0o400)
    config = phenoz.Results.open(second / "out").config
    config["injections"]["path"] = shutil.move(config["injections"]["path"], tmp_path / "renamed")
    with caplog.at_level("INFO", "phenoz.runtime.store"):
        again = phenoz.run(config | {"output": second / "out", "compute": SMALL["compute"]}).summary
    assert again["inputs"] == summary["inputs"]
    assert "reused" in caplog.text and "computed" not in caplog.text


def test_a_file_is_read_whole_but_only_when_its_stamp_is_new(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "BLOCK_BYTES", 1 << 20)
    content, path, steps = bytearray(3 << 20), tmp_path / "table", []
    (tmp_path / ".phenoz").mkdir()

    def in_a_new_job():
        monkeypatch.setattr(fingerprints, "_known", {})
        steps.clear()
        note_digests(tmp_path, [path], 2, lambda *step: steps.append(step))
        return fingerprints.file_fingerprint(path), len(steps)

    path.write_bytes(content)
    block = hashlib.sha256(b"%d %d " % (1 << 20, zlib.crc32(bytes(1 << 20))))
    digest = hashlib.sha256(3 * block.digest()).hexdigest()
    assert [in_a_new_job(), in_a_new_job()] == [(digest, 3), (digest, 0)]
    content[2_500_000] = 1  # No sample covers it.
    with in_disguise(path):
        path.write_bytes(content)
    assert in_a_new_job()[0] != digest


def test_the_stamps_that_earlier_releases_recorded_still_vouch_for_a_catalogue(tmp_path):
    write(path := tmp_path / "wide.parquet", {"f": [1.0], "e": [1.0]})
    catalog = Catalog.open(
        CatalogSettings(path=path, bands=["i"], flux=["f"], flux_err=["e"]), key="wide"
    )
    recorded = hashlib.sha256(fingerprints.file_stamp(path).encode()).hexdigest()
    assert has_fingerprint(catalog, recorded)
    write(path, {"f": [2.0], "e": [1.0]})
    assert not has_fingerprint(catalog, recorded)


def test_every_file_of_a_configuration_is_an_input(tmp_path):
    reference = {"path": "spectra", "redshift": "z", "randoms": {"path": "randoms"}}
    reference["slices"] = {"z_min": 0.1, "z_max": 0.3}
    clustering = {"references": [reference], "randoms": {"path": "mask"}}
    config = configuration(tmp_path, clustering=clustering, modes={"data": {"path": "2pt.fits"}})
    assert named_paths(load_config(config)).keys() == {
        *("wide.path", "deep.path", "injections.path", "modes.data.path"),
        *("clustering.references[0].path", "clustering.references[0].randoms.path"),
        "clustering.randoms.path",
    }
