"""What the report says limits a run, of which one bin is a hundred times worse than the other."""

import pytest
from numpy.testing import assert_allclose

from phenoz.cli.display import show_summary
from phenoz.report.error_section import limits_section
from phenoz.results.budget import SOURCES
from phenoz.uncertainty.terms import ErrorSource

ERRORS = {"shot_noise": [0.0008, 0.06], "uncalibrated": [0.0006, 0.08], "cross_term": [0, -0.001]}


@pytest.fixture
def summary():
    bins = [
        {
            "n_galaxies": 10**8,
            "mean_z": z,
            "mean_z_err": error,
            "sigma68": 0.1,
            "sigma68_err": error,
        }
        for z, error in ((0.25, 0.001), (1.0, 0.1))
    ]
    uncertainty = {"method": "response", "realizations": 100, "points": 1}
    uncertainty["budget"] = {"mean_z": ERRORS, "sigma68": ERRORS}
    uncertainty["requirements"] = {"Mine": [0.0025, 0.004]}
    return {
        "sample": "lens",
        "bins": bins,
        "uncertainty": uncertainty,
        "config": {"survey": "mine.yaml"},
        "rows": {"wide": {"read": 3 * 10**8, "used": 2 * 10**8, "dropped": {"too_faint": 10**8}}},
        "checks": [{"name": "halves", "passed": False, "message": "They differ."}],
        "verdict": {"usable": False, "assumes": []},
    }


def test_every_source_of_error_is_explained():
    assert SOURCES.keys() == {*ErrorSource, "blending"}


def test_each_bins_largest_error_is_named_and_the_worst_bins_first(summary):
    worst, other, _ = limits_section(summary).blocks
    assert worst.lead == "The largest error in bin 2: uncalibrated."
    assert "64%" in worst.text
    assert "from 0.1000 to about 0.0600" in worst.text
    assert other.lead == "The largest error in bin 1: shot noise."


def test_a_bad_bin_does_not_hide_the_other_in_the_figure(summary):
    _, shot_noise, uncalibrated = limits_section(summary).blocks[-1].draw().axes[0].containers
    assert_allclose([shot_noise.datavalues, uncalibrated.datavalues], [[64, 36], [36, 64]])


def test_a_requirement_says_whose_it_is_and_for_which_sample(summary):
    _, table = limits_section(summary).sections[0].blocks
    assert table.header[-1] == "Mine, lens bins: 0.002"
    assert table.rows == [["1", "0.0008", "0.40 (met)"], ["2", "0.0500", "25.00 (missed)"]]


def test_the_terminal_ends_with_one_narrow_table_and_the_verdict(summary, capsys):
    show_summary(summary, None)
    lines = capsys.readouterr().out.splitlines()
    assert "100,000,000 too faint" in lines[0]
    (rule,) = (line for line in lines if "───" in line)
    assert len(rule) <= 80
    assert lines[lines.index(rule) + 2].split()[-4:] == ["0.1000", "±", "0.1000", "uncalibrated"]
    assert lines[-3] == "Warning: They differ."
    assert lines[-2].startswith("Do not use this n(z)")
