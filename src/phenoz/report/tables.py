"""A run's summary as tables of text, for the report and the terminal alike."""

from collections.abc import Iterable, Mapping
from typing import Any

#: The heading and format of each entry of a bin that is shown, where the run has it.
BIN_COLUMNS = {
    "n_galaxies": ("galaxies", "{:,}"),
    "mean_z": ("mean z", "{:.4f}"),
    "mean_z_err": ("error", "{:.4f}"),
    "sigma68": ("σ68", "{:.4f}"),
    "sigma68_err": ("error", "{:.4f}"),
}
#: The entries that would make that table too wide for a terminal.
BIN_DETAILS = {
    "selection": ("selection", "{}"),
    "n_eff_arcmin2": ("n_eff / arcmin²", "{:.4g}"),
    "shape_noise": ("shape noise", "{:.4f}"),
    "uncalibrated_fraction": ("uncalibrated", "{:.2%}"),
    "effective_samples": ("eff. samples", "{:,.0f}"),
    "n_modes": ("modes", "{}"),
}

Rows = tuple[list[str], list[list[str]]]


def bin_headings(summary: Mapping[str, Any]) -> list[str]:
    """Return the headings of a table that has a column for each bin."""
    return [f"bin {index + 1}" for index in range(len(summary["bins"]))]


def bin_rows(
    summary: Mapping[str, Any], *, columns: Mapping[str, tuple[str, str]] = BIN_COLUMNS
) -> Rows:
    """Return the header and a row for each tomographic bin."""
    shown = {key: column for key, column in columns.items() if key in summary["bins"][0]}
    rows = [
        [str(number), *(style.format(entry[key]) for key, (_, style) in shown.items())]
        for number, entry in enumerate(summary["bins"], start=1)
    ]
    return ["bin", *(heading for heading, _ in shown.values())], rows


def count_rows(counts: Iterable[tuple[str, Mapping[str, Any]]]) -> Rows:
    """Return the header and, for each catalogue, the rows that were read, used and dropped."""
    rows = []
    for name, count in counts:
        reasons = [f"{n:,} {why.replace('_', ' ')}" for why, n in count["dropped"].items()]
        rows.append(
            [name, "; ".join(reasons) or "none", f"{count['read']:,}", f"{count['used']:,}"]
        )
    return ["catalogue", "dropped", "read", "used"], rows


def error_rows(errors: Mapping[str, Iterable[float]]) -> list[list[str]]:
    """Return a row for each label, with its error in each bin."""
    return [[label, *(f"{value:.4f}" for value in values)] for label, values in errors.items()]


def overlap_rows(summary: Mapping[str, Any]) -> Rows:
    """Return the header and rows of the overlap matrix."""
    rows = [
        [str(number), *(f"{value:.4f}" for value in row)]
        for number, row in enumerate(summary["overlap"], start=1)
    ]
    return ["bin", *(row[0] for row in rows)], rows
