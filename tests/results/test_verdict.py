import pytest

from phenoz.report.page import Page, checks_section
from phenoz.results.verdict import comparison_verdict, cosmo_verdict, run_verdict


def checks(**outcomes):
    return [{"name": name, "passed": ok, "message": name} for name, ok in outcomes.items()]


USABLE = {"usable": True, "assumes": []}


def summary(usable=True, **outcomes):
    """Bin 2 has the larger error, but bin 1 the larger over 1 + z: 0.0015 against 0.001."""
    bins = [{"mean_z": 0.2, "mean_z_err": 0.0018}, {"mean_z": 1.0, "mean_z_err": 0.002}]
    requirements = {"Loose": [0.0024, 0.004], "Tight": [0.0012, 0.002]}
    return {
        "verdict": {"usable": usable, "assumes": ["No <b> is blended."]},
        "sample": "lens",
        "bins": bins,
        "uncertainty": {"requirements": requirements},
        "checks": checks(**outcomes),
        "config": {},
    }


def test_the_worst_bin_is_set_against_each_requirement():
    verdict = run_verdict(summary(halves=True, occupancy=True))
    assert verdict.passed
    assert verdict.lead == "This n(z) can be used, with its errors."
    assert verdict.message == (
        "All 2 checks passed. Relative to 1 + z, the least precise mean is bin 1's, with an error "
        "of 0.0018, or 0.0015 (1 + z). For lens bins, Loose requires 0.002 (1 + z), which is met; "
        "Tight requires 0.001 (1 + z), which is missed."
    )


@pytest.mark.parametrize(
    ("outcomes", "lead", "count"),
    [
        ({"halves": False, "modes": True}, "Do not use", "1 of 2 (halves)."),
        ({"halves": False, "modes": False}, "Do not use", "2 of 2 (halves and modes)."),
        ({"halves": True, "modes": False}, "not through its modes", "1 of 2 (modes)."),
    ],
)
def test_a_failed_check_is_never_called_sound(outcomes, lead, count):
    verdict = run_verdict(summary(usable=outcomes["halves"], **outcomes))
    assert not verdict.passed
    assert lead in verdict.lead
    assert verdict.message.startswith(f"Checks failed: {count}")


def test_a_run_without_errors_says_so():
    verdict = run_verdict({"verdict": USABLE, "config": {}, "checks": checks(halves=True)})
    assert not verdict.passed
    assert "only as an estimate" in verdict.lead


def test_the_page_lists_the_assumptions_as_text():
    page = Page("", "", run_verdict(summary(halves=True)), []).html().decode()
    assert "cannot test:</p>\n<ul><li>No &lt;b&gt; is blended.</li></ul>" in page


def test_failed_checks_stand_first():
    blocks = checks_section(checks(halves=True, regions=False)).blocks
    assert [block.lead for block in blocks] == ["Failed: regions.", "Passed: halves."]


def test_a_chains_verdict_puts_failure_before_blinding():
    chain = {"task": "chain", "blinded": True, "checks": checks(fit=True)}
    blinded = cosmo_verdict(chain, headline="")
    failed = cosmo_verdict(chain | {"checks": checks(fit=False)}, headline="")
    assert "blinded" in blinded.lead
    assert failed.lead.startswith("Do not use this chain")
    both = comparison_verdict({"one": blinded, "two": failed}, "")
    assert (both.passed, both.lead) == (False, "Take care with 1 of the 2 runs: two.")


@pytest.mark.parametrize(
    ("wide", "deep", "named"),
    [
        ({"path": "a.fits"}, {"path": "a.fits"}, True),
        ({"path": "a.fits"}, {"path": "b.fits"}, False),
        ({"table": "9 rows in memory"}, {"table": "9 rows in memory"}, False),
    ],
)
def test_a_file_that_calibrates_itself_is_named(wide, deep, named):
    summary = {"verdict": USABLE, "checks": [], "config": {"wide": wide, "deep": deep}}
    assert ("one table" in run_verdict(summary).message) is named
