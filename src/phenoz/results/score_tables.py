"""A run's score against true redshifts, as text for the terminal and the report."""

from phenoz.challenge import ACCURACY_TIERS, ERROR_TIERS
from phenoz.results.summary import ScoreSummary
from phenoz.results.text_tables import TextTable

METRICS = {
    "accuracy": "share in the right bin",
    "rms_mean": "rms error of the means",
    "rms_std": "rms error of the standard deviations",
    "kl_bits": "KL(truth, estimate) in bits",
}
BY_BIN = {
    "true_mean": ("true mean z", "{:.4f}"),
    "mean_error": ("estimate - truth", "{:+.4f}"),
    "true_std": ("true deviation", "{:.4f}"),
    "std_error": ("estimate - truth", "{:+.4f}"),
    "kl_bits": ("KL in bits", "{:.4f}"),
}


def describe_score(score: ScoreSummary) -> str:
    """Say what was scored, or why nothing was."""
    if "skipped" in score:
        return f"There is no score against wide.truth: {score['skipped']}."
    return (
        f"The metrics of DESC's n(z) data challenge, from {score['n_galaxies']:,} true redshifts, "
        f"of which {score['unbinned']:,} are in no bin. n(z) is compared below z = "
        f"{score['z_max']:g}."
    )


def describe_metrics(score: ScoreSummary) -> list[str]:
    """Return a line for each metric, or none if the `score` was skipped."""
    rows = score_tables(score)[0][1] if "metrics" in score else []
    return [f"{name}: {value} (tier: {tier})" for name, value, tier, _ in rows]


def score_tables(score: ScoreSummary) -> list[TextTable]:
    """Return a table of the metrics and one of the bins, or none if the `score` was skipped."""
    if "skipped" in score:
        return []
    metrics = []
    for name, value in score["metrics"].items():
        tier = score["tiers"][name]
        top = f"at least {ACCURACY_TIERS[0]}" if name == "accuracy" else f"at most {ERROR_TIERS[0]}"
        metrics.append([METRICS[name], f"{value:.4f}", str(tier) if tier < 4 else "none", top])
    columns = [map(style.format, score["by_bin"][name]) for name, (_, style) in BY_BIN.items()]
    bins = [[str(n), *row] for n, row in enumerate(zip(*columns, strict=True), start=1)]
    return [
        (["metric", "value", "tier", "tier 1"], metrics),
        (["bin", *(heading for heading, _ in BY_BIN.values())], bins),
    ]
