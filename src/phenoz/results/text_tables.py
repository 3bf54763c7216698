"""A run's summary as tables of text, for the report, the terminal and notebooks alike."""

from collections.abc import Iterable, Mapping, Sequence

from phenoz.results.summary import AssignedSummary, RowSummary, Summary

#: A table's header, and its rows.
TextTable = tuple[list[str], list[list[str]]]

#: The heading and format of each key of `BinSummary` that is shown, where the run has it.
BIN_COLUMNS = {
    "n_galaxies": ("galaxies", "{:,}"),
    "mean_z": ("mean z", "{:.4f}"),
    "sigma68": ("width σ68", "{:.4f}"),
    "uncalibrated_fraction": ("uncalibrated", "{:.2%}"),
    "n_eff_arcmin2": ("n_eff / arcmin²", "{:.4g}"),
    "shape_noise": ("shape noise", "{:.4f}"),
    "effective_samples": ("effective draws", "{:,.0f}"),
    "n_modes": ("modes", "{}"),
    "selection": ("selection", "{}"),
}


def listed(names: Sequence[str]) -> str:
    """Join `names` as a sentence does: "1, 2 and 3"."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def describe_sample(summary: Summary) -> str:
    """Return the size of the sample in `summary`, as in "4 source bins from 1,000 galaxies"."""
    n_bins, used = len(summary["bins"]), summary["rows"]["wide"]["used"]
    text = f"{n_bins} {summary['sample']} bin{'s' * (n_bins > 1)} from {used:,} galaxies"
    unbinned = used - sum(each["n_galaxies"] for each in summary["bins"])
    return text + f", of which {unbinned:,} are in no bin" * bool(unbinned)


def bin_headings(summary: Summary) -> list[str]:
    """Return the headings of a table that has a column for each bin of `summary`."""
    return [f"bin {index + 1}" for index in range(len(summary["bins"]))]


def bin_rows(summary: Summary | AssignedSummary, *, keys: Iterable[str] = BIN_COLUMNS) -> TextTable:
    """Return a row for each bin of `summary`, with those of the `keys` that it has, and errors."""
    bins: list[Mapping[str, object]] = [*summary["bins"]]
    shown = [key for key in keys if key in bins[0]]

    def cell(entry: Mapping[str, object], key: str) -> str:
        values = (entry[name] for name in (key, f"{key}_err") if name in entry)
        return " ± ".join(map(BIN_COLUMNS[key][1].format, values))

    rows = [[str(n), *(cell(entry, key) for key in shown)] for n, entry in enumerate(bins, start=1)]
    return ["bin", *(BIN_COLUMNS[key][0] for key in shown)], rows


def count_rows(counts: Iterable[tuple[str, RowSummary]]) -> TextTable:
    """Return a row for each named catalogue's `counts` of rows dropped, read and used."""
    rows = [
        [name, _dropped(count) or "none", f"{count['read']:,}", f"{count['used']:,}"]
        for name, count in counts
    ]
    return ["catalogue", "dropped", "read", "used"], rows


def describe_rows(name: str, count: RowSummary) -> str:
    """Say in one line what became of the rows of the catalogue with this `name`."""
    dropped = _dropped(count)
    return f"{name}: used {count['used']:,} of {count['read']:,} rows" + (
        dropped and f" ({dropped})"
    )


def _dropped(count: RowSummary) -> str:
    return "; ".join(f"{n:,} {why.replace('_', ' ')}" for why, n in count["dropped"].items())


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
