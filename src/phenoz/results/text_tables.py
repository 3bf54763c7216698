"""A run's summary as tables of text, for the report, the terminal and notebooks alike."""

from collections.abc import Iterable, Mapping

from phenoz.results.summary import AssignedSummary, RowSummary, Summary

#: A table's header, and its rows.
TextTable = tuple[list[str], list[list[str]]]

#: The heading and format of each key of `BinSummary` that is shown, where the run has it.
BIN_COLUMNS = {
    "n_galaxies": ("galaxies", "{:,}"),
    "mean_z": ("mean z", "{:.4f}"),
    "mean_z_err": ("error", "{:.4f}"),
    "sigma68": ("σ68", "{:.4f}"),
    "sigma68_err": ("error", "{:.4f}"),
}
#: The keys that would make that table too wide for a terminal.
BIN_DETAILS = {
    "selection": ("selection", "{}"),
    "n_eff_arcmin2": ("n_eff / arcmin²", "{:.4g}"),
    "shape_noise": ("shape noise", "{:.4f}"),
    "uncalibrated_fraction": ("uncalibrated", "{:.2%}"),
    "effective_samples": ("eff. samples", "{:,.0f}"),
    "n_modes": ("modes", "{}"),
}


def describe_sample(summary: Summary) -> str:
    """Return the size of the sample in `summary`, as in "4 source bins from 1,000 galaxies"."""
    n_bins, used = len(summary["bins"]), summary["rows"]["wide"]["used"]
    text = f"{n_bins} {summary['sample']} bin{'s' * (n_bins > 1)} from {used:,} galaxies"
    unbinned = used - sum(each["n_galaxies"] for each in summary["bins"])
    return text + f", of which {unbinned:,} are in no bin" * bool(unbinned)


def bin_headings(summary: Summary) -> list[str]:
    """Return the headings of a table that has a column for each bin of `summary`."""
    return [f"bin {index + 1}" for index in range(len(summary["bins"]))]


def bin_rows(
    summary: Summary | AssignedSummary, *, columns: Mapping[str, tuple[str, str]] = BIN_COLUMNS
) -> TextTable:
    """Return a row for each bin of `summary`, with those of the `columns` that it has."""
    bins: list[Mapping[str, object]] = [*summary["bins"]]
    shown = {key: column for key, column in columns.items() if key in bins[0]}
    rows = [
        [str(number), *(style.format(entry[key]) for key, (_, style) in shown.items())]
        for number, entry in enumerate(bins, start=1)
    ]
    return ["bin", *(heading for heading, _ in shown.values())], rows


def count_rows(counts: Iterable[tuple[str, RowSummary]]) -> TextTable:
    """Return a row for each named catalogue's `counts` of rows dropped, read and used."""
    rows = []
    for name, count in counts:
        reasons = [f"{n:,} {why.replace('_', ' ')}" for why, n in count["dropped"].items()]
        rows.append(
            [name, "; ".join(reasons) or "none", f"{count['read']:,}", f"{count['used']:,}"]
        )
    return ["catalogue", "dropped", "read", "used"], rows


def error_rows(errors: Mapping[str, Iterable[float]]) -> list[list[str]]:
    """Return a row for each label, with its `errors` in each bin."""
    return [[label, *(f"{value:.4f}" for value in values)] for label, values in errors.items()]


def overlap_rows(summary: Summary) -> TextTable:
    """Return the overlap matrix in `summary`."""
    rows = [
        [str(number), *(f"{value:.4f}" for value in row)]
        for number, row in enumerate(summary["overlap"], start=1)
    ]
    return ["bin", *(row[0] for row in rows)], rows
