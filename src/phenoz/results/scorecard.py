"""A run's scorecard for its survey: its part of ``summary.json``, and that as tables of text."""

from collections.abc import Mapping
from typing import NotRequired, TypedDict

from phenoz.catalog.galaxies import RowSummary

LABELS = {"s8": "S8", "w": "w", "wa": "wa"}
#: A term that could bias no parameter by this many errors is left out of the table.
NEGLIGIBLE = 0.005

TextTable = tuple[list[str], list[list[str]]]


class ConstraintSummary(TypedDict):
    """What one analysis finds.

    Attributes
    ----------
    errors
        On "s8", "w" and "wa".
    fom
        det(Cov(w, wa))^-1/2.
    bias
        If the run has errors: by each term of the budget, and for their "total", the rms bias that
        it causes in each parameter, over this analysis's error.
    """

    errors: dict[str, float]
    fom: float
    bias: NotRequired[dict[str, dict[str, float]]]


class BestBinsSummary(TypedDict):
    """The bins that ``tomography.optimise`` chose.

    Attributes
    ----------
    shares
        Each one's share of the galaxies.
    gain
        Their figure of merit over that of equal counts, on the redshifts and out of fold.
    """

    shares: list[float]
    gain: float


class ScorecardSummary(TypedDict):
    """What the n(z) costs the run's survey.

    Attributes
    ----------
    survey, probe
        Its title, and its statistics in words.
    fixed, marginalised
        With the n(z) held fixed and, if the run has errors, marginalised over its draws.
    best_bins
        With ``tomography.optimise``.
    """

    survey: str
    probe: str
    fixed: ConstraintSummary
    marginalised: NotRequired[ConstraintSummary]
    best_bins: NotRequired[BestBinsSummary]


def binned_share(in_bins: float, rows: RowSummary) -> float:
    """Return the share of the selected wide `rows` that so many galaxies `in_bins` are."""
    return in_bins / (rows["used"] + rows["dropped"].get("outside_tomographic_bins", 0))


def describe_scorecard(card: ScorecardSummary) -> str:
    """Say in a few sentences what the `card` shows."""
    fixed, text = card["fixed"], f"For {card['probe']} in {card['survey']}, "
    if "marginalised" not in card:
        text += f"these bins give a figure of merit of {fixed['fom']:.3g}, if their n(z) is exact."
    else:
        bias = fixed["bias"]
        worst = max(bias["total"], key=bias["total"].__getitem__)
        term = max(bias.keys() - {"total"}, key=lambda name: (bias[name][worst], name))
        text += (
            f"the errors of this n(z) lower the figure of merit from {fixed['fom']:.3g} to "
            f"{card['marginalised']['fom']:.3g}. Ignoring them would bias {LABELS[worst]} by about "
            f"{bias['total'][worst]:.2g}σ. The largest part is from {term.replace('_', ' ')}."
        )
    if best := card.get("best_bins"):
        text += f" With rough errors, these bins gain {best['gain'] - 1:.0%} over equal counts."
    return text


def describe_constraints(card: ScorecardSummary) -> str:
    """Give the forecast errors of a `card` in a sentence, with those of the n(z) if it has any."""
    errors = card.get("marginalised", card["fixed"])["errors"]
    s8, w, wa = (f"{errors[key]:#.3g} on {label}" for key, label in LABELS.items())
    return f"The forecast errors are {s8}, {w} and {wa}."


def analyses(card: ScorecardSummary) -> dict[str, ConstraintSummary]:
    """Return the analyses of a `card`, by what they do with the n(z)."""
    marginalised = {"marginalised": card["marginalised"]} if "marginalised" in card else {}
    return {"fixed": card["fixed"], **marginalised}


def constraint_rows(named: Mapping[str, ConstraintSummary], heading: str = "n(z)") -> TextTable:
    """Return the errors and figures of merit of the `named` analyses, under a first `heading`."""
    header = [heading, *(f"σ({label})" for label in LABELS.values()), "figure of merit"]
    return header, [
        [
            name,
            *(f"{each['errors'][key]:#.3g}" for key in LABELS),
            f"{each['fom']:#.3g}".rstrip("."),
        ]
        for name, each in named.items()
    ]


def bias_rows(card: ScorecardSummary) -> TextTable:
    """Return the bias that each term could cause in each analysis of the `card`."""
    biases = {name: each["bias"] for name, each in analyses(card).items() if "bias" in each}
    header = ["source", *(f"{label}, {name}" for name in biases for label in LABELS.values())]
    rows = {
        term.replace("_", " "): [bias[term][key] for bias in biases.values() for key in LABELS]
        for term in biases.get("fixed", {})
    }
    shown = {term: row for term, row in rows.items() if max(row) >= NEGLIGIBLE or term == "total"}
    return header, [[term, *(f"{value:.2f}" for value in row)] for term, row in shown.items()]
