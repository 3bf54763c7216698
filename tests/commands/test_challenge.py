"""A run's score against the truth, and its entry to DESC's n(z) data challenge."""

import shutil

import h5py
import numpy as np
import pytest
import qp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm
from small_runs import SMALL, results_in, small_survey
from typer.testing import CliRunner

import phenoz
from phenoz import InputError, RedshiftDistribution
from phenoz.challenge import score_bins, scoring_grid
from phenoz.cli import display
from phenoz.cli.commands import app

EDGES, GRID = [0, 0.55, 0.85, 2.5], np.linspace(0, 3, 151)
CENTRES = (GRID[1:] + GRID[:-1]) / 2
SETTINGS = SMALL | {
    "tomography": {"edges": EDGES},
    "calibration": {"z_step": 0.01},
    "uncertainty": {"realizations": 120, "points": 4, "retrained_maps": 1},
    "compute": SMALL["compute"] | {"chunk_rows": 100},
}
WIDE = {"select": "keep", "weight": "w"}


@pytest.fixture(scope="module")
def survey():
    """Whole chunks are unselected at both ends, one row has no fluxes, and one no truth."""
    survey, row = small_survey(), np.arange(1000)
    survey.wide |= {"keep": (row > 110) & (row < 890) & (row % 9 > 0), "w": 1 + row % 3 / 7}
    survey.injections |= {"keep": np.full(800, True), "w": np.ones(800)}
    for band in "griz":
        survey.wide[f"flux_{band}"][500] = np.nan
    survey.wide["z_true"][[501, 502]] = np.nan, 3.2
    return survey


@pytest.fixture(scope="module")
def scored(survey, tmp_path_factory):
    folder = tmp_path_factory.mktemp("scored")
    changes = SETTINGS | {"report": True}
    return phenoz.run(survey.write(folder, **changes, wide=WIDE | {"truth": "z_true"}))


@pytest.fixture(scope="module")
def entry(scored):
    prefix = scored.folder.parent / "entry/task"
    arguments = ["export", str(scored.folder), "--challenge", str(prefix), "--first-id", "4000000"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    with h5py.File(f"{prefix}_bhat_wfd.hdf5") as file:
        bhat = {name: file[name][:] for name in file}
    return bhat, *(qp.read(f"{prefix}_nz_{name}_wfd.hdf5") for name in ("estimate", "samples"))


def moments(mass):
    mean = np.average(CENTRES, weights=mass)
    return mean, np.sqrt(np.average((CENTRES - mean) ** 2, weights=mass))


def test_the_metrics_of_two_normal_distributions():
    """KL = ln(s2 / s1) + (s1² + shift²) / (2 s2²) - 1/2 nats. The second bin is exact."""
    fine = np.linspace(0, 4, 801)
    nz = RedshiftDistribution(fine, np.diff(norm.cdf(fine, [[1.02], [2]], [[0.235], [0.2]])))
    truth = np.diff(norm.cdf(GRID, [[1], [2]], 0.2))
    score = score_bins(nz, truth, GRID, count=np.array([100, 300]), accuracy=0.8)
    kl = (np.log(0.235 / 0.2) + (0.2**2 + 0.02**2) / (2 * 0.235**2) - 0.5) / np.log(2)
    expected = {"accuracy": 0.8, "rms_mean": 0.02 / 2**0.5, "rms_std": 0.035 / 2**0.5}
    assert score.metrics == pytest.approx(expected | {"kl_bits": kl / 4}, rel=0.005)
    assert score.tiers == {"accuracy": 1, "rms_mean": 2, "rms_std": 3, "kl_bits": 1}


def test_the_first_task_has_a_shorter_grid():
    assert_allclose(scoring_grid([0, 0.32, 0.47, 0.61, 0.78, 2.5]), GRID / 2)
    assert_allclose(scoring_grid(EDGES), GRID)


def test_the_entry_has_every_row_and_the_runs_nz(scored, entry):
    bhat, estimate, samples = entry
    rows, expected = scored.assignments(), np.full(1000, -1)
    expected[rows["row"].to_numpy()] = rows["bin"].to_numpy() - 1
    assert_array_equal(bhat["tomo_bin_index"], expected)
    assert_array_equal(bhat["object_id"], np.arange(4_000_000, 4_001_000))
    assert_array_equal(estimate.ancil["n_objects"], np.bincount(expected + 1)[1:])
    # Read at the challenge's points, a histogram on the run's own grid would be 0.005 off.
    assert_allclose([moments(row)[0] for row in estimate.pdf(CENTRES)], scored.nz.mean, atol=0.001)
    assert_array_equal(samples.ancil["bin_idx"], np.repeat([0, 1, 2], 100))
    assert_array_equal(samples.ancil["i_realization"], np.tile(np.arange(100), 3))
    edges = scored.ensemble.z_edges
    drawn = scored.ensemble.draws[:100] @ (edges[1:] + edges[:-1]) / 2
    assert_allclose([moments(row)[0] for row in samples.pdf(CENTRES)], drawn.T.ravel(), atol=0.002)


def test_the_score_is_what_the_entrys_files_and_the_truth_give(survey, scored, entry):
    known = survey.wide["keep"] & np.isfinite(survey.wide["z_true"])
    z, weight = survey.wide["z_true"][known], survey.wide["w"][known]
    index, score = entry[0]["tomo_bin_index"][known], scored.summary["score"]
    assert (score["n_galaxies"], score["unbinned"]) == (known.sum(), np.sum(index < 0))
    assert score["metrics"]["accuracy"] == np.mean(index == np.digitize(z, EDGES[1:-1]))
    for number, density in enumerate(entry[1].pdf(CENTRES)):
        truth = np.histogram(z, GRID, weights=weight * (index == number))[0]
        p, q = truth[truth > 0] / truth.sum(), density[truth > 0] / density.sum()
        found = {name: values[number] for name, values in score["by_bin"].items()}
        errors = np.subtract(moments(density), moments(truth))
        assert_allclose([found["true_mean"], found["true_std"]], moments(truth))
        assert_allclose([found["mean_error"], found["std_error"]], errors, atol=1e-6)
        assert found["kl_bits"] == pytest.approx(p @ np.log2(p / q), rel=1e-3)


def test_the_terminal_and_the_report_show_the_score(scored, capsys):
    display.show_summary(scored.summary, scored.folder)
    for text in (capsys.readouterr().out, (scored.folder / "report.html").read_text("utf-8")):
        assert "share in the right bin" in text
        assert all(f"{value:.4f}" in text for value in scored.summary["score"]["metrics"].values())


def test_the_truth_changes_nothing_else_and_the_chunks_nothing(survey, scored, tmp_path):
    config = survey.write(tmp_path, **SETTINGS, wide=WIDE)
    blind = phenoz.run(config)
    files, with_truth = results_in(blind.folder), results_in(scored.folder)
    assert [name for name in files if files[name] != with_truth[name]] == ["summary.json"]
    differ = [key for key, value in scored.summary.items() if blind.summary.get(key) != value]
    assert differ == ["config", "score"]

    config = survey.write(tmp_path, **SETTINGS | {"output": None}, wide=WIDE | {"truth": "z_true"})
    config["compute"] = {"workers": 2, "chunk_rows": 333}
    assert phenoz.run(config).summary["score"] == scored.summary["score"]


def test_a_truth_that_is_absent_is_refused_and_one_that_is_empty_is_skipped(survey, tmp_path):
    with pytest.raises(InputError, match=r'wide\.truth: .*Did you mean "z_true"'):
        phenoz.check(survey.write(tmp_path, wide={"truth": "z_tru"}))
    score = phenoz.run(survey.write(tmp_path, **SMALL, wide={"truth": "-w"})).summary["score"]
    assert "no galaxy in bin 1" in score["skipped"]


def test_an_entry_replaces_nothing_and_needs_all_the_assignments(scored, entry, tmp_path):
    with pytest.raises(InputError, match="exists"):
        phenoz.export_challenge(scored, scored.folder.parent / "entry/task")
    copy = shutil.copytree(scored.folder, tmp_path / "copy")
    max(copy.glob("assignments/*")).unlink()
    with pytest.raises(InputError, match="Write the folder again"):
        phenoz.export_challenge(copy, tmp_path / "entry/task")
    assert not list((tmp_path / "entry").iterdir())
