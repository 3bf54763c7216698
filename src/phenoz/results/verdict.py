"""Whether a result can be used, in words, from its ``summary.json``."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from phenoz.results.budget import relative_errors, requirements
from phenoz.results.summary import CheckSummary, Summary
from phenoz.results.text_tables import listed

if TYPE_CHECKING:
    from phenoz.results.cosmo_summary import CosmoSummary

#: The check on the compression of an n(z), whose failure leaves the n(z) itself sound.
_MODES_CHECK = "modes"
#: What stands before a list of assumptions, wherever it is shown.
ASSUMES = "It rests on these assumptions, which the catalogues cannot test:"
_NOUNS = {"predict": "prediction", "measure": "measurement"}


@dataclass(frozen=True)
class Verdict:
    """A judgement of a result, or of one of its checks.

    Attributes
    ----------
    passed
        Whether nothing is against it.
    lead, message
        The judgement in one sentence, and its grounds.
    assumes
        What it rests on and no input can show, in sentences.
    """

    passed: bool
    lead: str
    message: str
    assumes: Sequence[str] = ()


def failed_checks(checks: Sequence[CheckSummary]) -> list[str]:
    """Return the names of the `checks` that failed, each once."""
    return sorted({check["name"] for check in checks if not check["passed"]})


def failed_nz_checks(checks: Sequence[CheckSummary]) -> list[str]:
    """Return the names of a run's failed `checks` that are about the n(z), and not its modes."""
    return [name for name in failed_checks(checks) if name != _MODES_CHECK]


def export_warning(summary: Summary) -> str | None:
    """Return the line that marks the exports of a run that is not usable, or else None."""
    if summary["verdict"]["usable"]:
        return None
    return (
        "Do not use this n(z): the verdict of its phenoz run is against it. "
        f"Failed checks: {', '.join(failed_nz_checks(summary['checks']))}."
    )


def run_verdict(summary: Summary) -> Verdict:
    """Put a run's verdict in words, and say how its worst bin meets the surveys' requirements."""
    failed, has_errors = failed_checks(summary["checks"]), "uncertainty" in summary
    usable, assumes = summary["verdict"]["usable"], summary["verdict"]["assumes"]
    if not usable:
        lead = "Do not use this n(z) until its failed checks are understood."
    elif not has_errors:
        lead = "This n(z) can be used only as an estimate."
    elif failed:
        lead = "This n(z) can be used with its errors, but not through its modes."
    else:
        lead = "This n(z) can be used, with its errors."
    precision = _precision(summary) if has_errors else "Its errors were not computed."
    message = f"{_tally(summary['checks'])} {precision}"
    wide, deep = (summary["config"].get(key, {}) for key in ("wide", "deep"))
    if "path" in wide and all(wide.get(key) == deep.get(key) for key in ("path", "group")):
        message += " The wide and deep samples are one table, so checks between them say little."
    return Verdict(usable and has_errors and not failed, lead, message, assumes)


def cosmo_verdict(summary: "CosmoSummary", *, headline: str) -> Verdict:
    """Say whether a chain, forecast, prediction or measurement can be used."""
    noun = _NOUNS.get(summary["task"], summary["task"])
    if failed := failed_checks(summary["checks"]):
        lead = f"Do not use this {noun} until its failed checks are understood."
    elif summary["blinded"]:
        lead = f"This {noun} is blinded: its values are not the true ones."
    elif summary["checks"]:
        lead = f"This {noun} can be used."
    else:
        lead = f"This {noun} is complete."
    return Verdict(not failed, lead, f"{_tally(summary['checks'])} {headline}".strip())


def comparison_verdict(verdicts: Mapping[str, Verdict], message: str) -> Verdict:
    """Say how many of the named runs have something against them."""
    doubtful = [name for name, verdict in verdicts.items() if not verdict.passed]
    if not doubtful:
        return Verdict(True, "No run failed a check.", message)
    lead = f"Take care with {len(doubtful)} of the {len(verdicts)} runs: {listed(doubtful)}."
    return Verdict(False, lead, message)


def _tally(checks: Sequence[CheckSummary]) -> str:
    if not checks:
        return "No check applies."
    if not (failed := sum(not check["passed"] for check in checks)):
        return f"All {len(checks)} checks passed." if len(checks) > 1 else "Its one check passed."
    return f"Checks failed: {failed} of {len(checks)} ({listed(failed_checks(checks))})."


def _precision(summary: Summary) -> str:
    """Every requirement is a multiple of 1 + z, so the same bin is the worst for all."""
    relative, required = relative_errors(summary), requirements(summary)
    worst, clauses = int(relative.argmax()), []
    for limit in sorted(set(required.values()), reverse=True):
        surveys = [survey for survey, each in required.items() if each == limit]
        outcome = "met" if relative[worst] <= limit else "missed"
        verb = "require" if len(surveys) > 1 else "requires"
        clauses.append(f"{listed(surveys)} {verb} {limit:g} (1 + z), which is {outcome}")
    return (
        f"Relative to 1 + z, the least precise mean is bin {worst + 1}'s, with an error of "
        f"{summary['bins'][worst]['mean_z_err']:.4f}, or {relative[worst]:.4f} (1 + z). "
        f"For {summary['sample']} bins, {'; '.join(clauses)}."
    )
