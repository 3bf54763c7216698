"""Whether a result can be used, and the checks that say so, from its ``summary.json``."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from phenoz.report.page import Notice, Section

#: The check on the compression of an n(z), whose failure leaves the n(z) itself sound.
MODES_CHECK = "modes"
NOUNS = {"predict": "prediction", "measure": "measurement"}


def failed_checks(summary: Mapping[str, Any]) -> list[str]:
    """Return the names of the checks that failed, each once."""
    return sorted({check["name"] for check in summary["checks"] if not check["passed"]})


def run_verdict(summary: Mapping[str, Any]) -> Notice:
    """Say whether an n(z) can be used, and how its worst bin meets the surveys' requirements."""
    failed, has_errors = failed_checks(summary), "uncertainty" in summary
    if set(failed) - {MODES_CHECK}:
        lead = "Do not use this n(z) until its failed checks are understood."
    elif not has_errors:
        lead = "This n(z) can be used only as an estimate."
    elif failed:
        lead = "This n(z) can be used with its errors, but not through its modes."
    else:
        lead = "This n(z) can be used, with its errors."
    precision = _precision(summary) if has_errors else "Its errors were not computed."
    message = f"{_count(summary)} {precision}"
    wide, deep = (summary.get("config", {}).get(key) for key in ("wide", "deep"))
    if wide and all(wide.get(key) == deep.get(key) for key in ("path", "group")):
        message += " The wide and deep samples are one table, so checks between them say little."
    return Notice(has_errors and not failed, lead, message)


def cosmo_verdict(summary: Mapping[str, Any], *, headline: str) -> Notice:
    """Say whether a chain, forecast, prediction or measurement can be used."""
    what = NOUNS.get(summary["task"], summary["task"])
    if failed := failed_checks(summary):
        lead = f"Do not use this {what} until its failed checks are understood."
    elif summary["blinded"]:
        lead = f"This {what} is blinded: its values are not the true ones."
    elif summary["checks"]:
        lead = f"This {what} can be used."
    else:
        lead = f"This {what} is complete."
    return Notice(not failed, lead, f"{_count(summary)} {headline}".strip())


def comparison_verdict(verdicts: Mapping[str, Notice], message: str) -> Notice:
    """Say how many of the named runs have something against them."""
    doubtful = [name for name, verdict in verdicts.items() if not verdict.passed]
    if not doubtful:
        return Notice(True, "No run failed a check.", message)
    lead = f"Take care with {len(doubtful)} of the {len(verdicts)} runs: {_listed(doubtful)}."
    return Notice(False, lead, message)


def checks_section(summary: Mapping[str, Any]) -> Section:
    """Show every check, the failed ones first."""
    notices = [
        Notice(c["passed"], f"{'Passed' if c['passed'] else 'Failed'}: {c['name']}.", c["message"])
        for c in sorted(summary["checks"], key=lambda check: check["passed"])
    ]
    return Section("Checks", notices or ["No check applies to this task."])


def verdicts_section(verdicts: Mapping[str, Notice]) -> Section:
    """Show the verdict on each named run."""
    notices = [Notice(v.passed, f"{name}: {v.lead}", v.message) for name, v in verdicts.items()]
    return Section("Checks", notices)


def _count(summary: Mapping[str, Any]) -> str:
    passed = [check["passed"] for check in summary["checks"]]
    if not passed:
        return "No check applies."
    names = "" if all(passed) else f" ({_listed(failed_checks(summary))})"
    return f"Checks failed: {passed.count(False)} of {len(passed)}{names}."


def _precision(summary: Mapping[str, Any]) -> str:
    """Every requirement is a multiple of 1 + z, so the same bin is the worst for all."""
    mean, error = np.transpose([[each["mean_z"], each["mean_z_err"]] for each in summary["bins"]])
    worst = int(np.argmax(error / (1 + mean)))
    ratios = {
        survey: error[worst] / allowed[worst]
        for survey, allowed in summary["uncertainty"]["requirements"].items()
    }
    met = [survey for survey, ratio in ratios.items() if ratio <= 1]
    missed = [f"{survey} ({ratio:.2f} times)" for survey, ratio in ratios.items() if ratio > 1]
    clauses = [f"within the limit of {_listed(met)}"] if met else []
    clauses += [f"over the limit of {_listed(missed)}"] if missed else []
    return (
        f"The worst bin is bin {worst + 1}, whose mean z has an error of {error[worst]:.4f}, or "
        f"{error[worst] / (1 + mean[worst]):.4f} (1 + z). That is {', but '.join(clauses)}."
    )


def _listed(names: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))
