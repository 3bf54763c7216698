"""A seed fixes the result, and a rerun redoes only what changed."""

import logging
import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal, assert_equal
from surveys import Survey, assignments, configuration, means, rows_of

import phenoz
from phenoz.pipeline import wide
from phenoz.pipeline.calibrating import counts_for_bins
from phenoz.runtime.exact_sums import sum_exactly
from phenoz.runtime.folder import claim
from phenoz.seeds import lowest_ranks

SMALL = {"som": {"training_rows": 500}, "wide": {"weight": "flux_i ** 2"}}


def run(folder, name, executor=None, **changes):
    config = configuration(folder, output=str(folder / name), **SMALL, **changes)
    return phenoz.run(config, executor=executor)


def assert_same(first, second):
    assert first.summary == second.summary
    assert_array_equal(first.nz.mass, second.nz.mass)
    assert_equal(assignments(first.folder), assignments(second.folder))


def test_chunks_workers_and_executors_change_nothing(tmp_path):
    Survey(n_wide=2000).write(tmp_path)
    first = run(tmp_path, "a", compute={"workers": 1})
    assert_same(first, run(tmp_path, "b", compute={"workers": 4, "chunk_rows": 77}))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert_same(first, run(tmp_path, "c", pool, compute={"chunk_rows": 1000}))


def test_the_seed_is_used(tmp_path):
    Survey().write(tmp_path)
    first, second = (run(tmp_path, f"s{seed}", seed=seed) for seed in (1, 2))
    for kind in ("wide_maps", "deep_maps"):
        assert not np.allclose(getattr(first, kind)[0].weights, getattr(second, kind)[0].weights)


@pytest.mark.parametrize("n_rows", [1, 3])
def test_fewer_rows_than_workers(tmp_path, n_rows):
    survey = Survey(n_deep=300, repeats=1)
    survey.wide = rows_of(survey.wide, slice(n_rows))
    survey.write(tmp_path)
    computes = [{"workers": 4, "chunk_rows": rows} for rows in (3, 1000)]
    runs = [run(tmp_path, str(c), compute=c, tomography={"count": 1}) for c in computes]
    assert_same(*runs)
    assert runs[0].summary["bins"][0]["n_galaxies"] == n_rows


def test_a_rerun_redoes_only_what_changed(tmp_path, caplog):
    def computed(**changes):
        caplog.clear()
        with caplog.at_level(logging.INFO, "phenoz.runtime.store"):
            phenoz.run(configuration(tmp_path, **changes))
        return {text.split(":")[0] for text in caplog.messages if text.endswith("computed")}

    survey = Survey()
    survey.write(tmp_path)
    assert "wide_cells" in computed()
    assert computed() == computed(compute={"chunk_rows": 100}) == set()
    assert "deep_maps" not in computed(tomography={"count": 3})
    redone = computed(som={"deep": {"shape": [8, 8]}})
    assert "deep_maps" in redone
    assert not redone & {"subsample", "deep_sample", "wide_maps", "wide_cells"}


def test_changed_input_is_not_served_from_the_store(tmp_path):
    survey = Survey()
    before = means(phenoz.run(survey.write(tmp_path)))
    survey.deep["z"] += 0.5
    assert_allclose(means(phenoz.run(survey.write(tmp_path))), before + 0.5, atol=1e-6)


def test_an_interrupted_run_resumes_from_its_chunks(tmp_path, monkeypatch):
    Survey().write(tmp_path)
    compute = {"workers": 1, "chunk_rows": 1000}
    undisturbed = run(tmp_path, "a", compute=compute)
    calls, terms = [], wide._shear_sums

    def fail_once(galaxies, *cells):
        calls.append(galaxies.row[0])
        if len(calls) == 4:
            raise KeyboardInterrupt
        return terms(galaxies, *cells)

    monkeypatch.setattr(wide, "_shear_sums", fail_once)
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path, "b", compute=compute)
    assert not (tmp_path / "b/summary.json").exists()
    assert_same(undisturbed, run(tmp_path, "b", compute=compute))
    assert sorted(calls) == [0, 1000, 2000, 3000, 3000, 4000, 5000]


def test_users_files_are_never_overwritten(tmp_path):
    config = Survey().write(tmp_path)
    (tmp_path / "out").mkdir()
    (tmp_path / "out/nz.fits").write_text("mine")
    with pytest.raises(phenoz.InputError, match="not written by phenoz"):
        phenoz.run(config)
    (tmp_path / "out/nz.fits").rename(tmp_path / "out/mine.fits")
    phenoz.run(config)
    (tmp_path / "out/maps/notes.txt").write_text("mine")
    phenoz.run(config)
    assert (tmp_path / "out/maps/notes.txt").exists()
    assert (tmp_path / "out/mine.fits").read_text() == "mine"


def test_two_jobs_cannot_share_an_output_folder(tmp_path):
    config = Survey().write(tmp_path)
    with claim(tmp_path / "out", ()), pytest.raises(phenoz.InputError, match="another phenoz job"):
        phenoz.run(config)


@given(st.lists(st.floats(0, 1e30), max_size=20), st.integers(0, 20))
def test_sums_are_exact_however_they_are_split(values, cut):
    def total(*parts):
        sums = [sum_exactly(np.zeros(len(part), int), np.array(part), 1) for part in parts]
        return sum(sums[1:], sums[0]).total[0]

    assert total(values) == total(values[cut:], values[:cut])
    assert total(values) == pytest.approx(float(sum(map(Fraction, values))), rel=1e-15)


def test_the_training_subsample_is_fair():
    chosen = lowest_ranks(np.arange(100_000), 10_000, seed=1)
    assert_allclose(np.bincount(chosen // 10_000), 1000, atol=4 * 30)
    assert_allclose(np.bincount(chosen % 10), 1000, atol=4 * 30)


@pytest.mark.parametrize(
    ("scale", "sampled", "is_kept"),
    [(10**4, [251, 251, 498], True), (10**4, [255, 255, 490], False), (10, [251, 251, 498], False)],
)
def test_a_large_sample_keeps_the_subsamples_bins_if_their_shares_hold(scale, sampled, is_kept):
    count, sampled = scale * np.array([250, 250, 500]), np.array(sampled)
    chosen = counts_for_bins(count, sampled, wide.ExpectedBins(np.array([1, 1, 2])))
    assert chosen is (sampled if is_kept else count)
