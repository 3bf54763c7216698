"""Progress bars and tables in the terminal. Nothing from a user's file is read as markup.

What loads the science is imported where it is used, since an unchanged rerun needs none of it.
"""

import shlex
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rich import box, progress
from rich.console import Console
from rich.table import Table

from phenoz.arrays import FloatArray
from phenoz.parallel import Progress
from phenoz.results import text_tables
from phenoz.results.budget import largest_sources, source_name
from phenoz.results.scorecard import describe_constraints, describe_scorecard
from phenoz.results.summary import AssignedSummary, CheckSummary, Summary
from phenoz.results.verdict import ASSUMES, run_verdict

if TYPE_CHECKING:
    from phenoz.commands.check import Checked
    from phenoz.commands.init.draft import Draft
    from phenoz.commands.run import Targets
    from phenoz.results.cosmo_summary import CosmoSummary

PIPED_WIDTH = 160

_UNITS = ((3600, "hours"), (60, "minutes"))


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """Yield a callback that draws a bar for each piece of work, on standard error."""
    columns = (progress.TextColumn("{task.description}"), progress.BarColumn())
    bars = progress.Progress(
        *columns,
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=(console := Console(stderr=True)),
        auto_refresh=console.is_terminal,  # Laying out the bars is slow, even if none is shown.
        refresh_per_second=4,
    )
    tasks: dict[str, progress.TaskID] = {}

    def update(description: str, done: int, total: int) -> None:
        if not tasks:
            bars.start()
        if description not in tasks:
            tasks[description] = bars.add_task(description)
        bars.update(tasks[description], completed=done, total=total)

    try:
        yield update
    finally:
        if tasks:
            bars.stop()


def show_summary(
    summary: Summary, folder: Path | None, true_mean: FloatArray | None = None
) -> None:
    """Print what a run read and wrote, and end with the table of its bins and its verdict.

    Parameters
    ----------
    summary, folder
        Those of a finished run.
    true_mean
        Shape (bins,): a mock's true mean redshifts, to set beside the estimates.
    """
    for name, count in summary["rows"].items():
        _say(text_tables.describe_rows(name, count))
    if folder is not None:
        report = folder / "report.html"
        print(f"Report: {report}" if report.exists() else f"Results: {folder}")
    if card := summary.get("cosmology"):
        _say(f"\n{describe_scorecard(card)} {describe_constraints(card)}")
    if score := summary.get("score"):
        from phenoz.results.score_tables import describe_metrics, describe_score

        _say(f"\n{describe_score(score)}")
        _show_list(describe_metrics(score))
    _say(f"\n{text_tables.describe_sample(summary)}:")
    _show_table(*_bin_table(summary, true_mean))
    _show_warnings(summary["checks"])
    verdict = run_verdict(summary)
    _say(verdict.lead, style="bold")
    _say(verdict.message)
    if verdict.assumes:
        print(ASSUMES)
        _show_list(verdict.assumes)


def _bin_table(summary: Summary, true_mean: FloatArray | None) -> text_tables.TextTable:
    """Return as much of each bin as fits 80 columns. The report has the rest."""
    header, rows = text_tables.bin_rows(summary, keys=("n_galaxies", "mean_z", "sigma68"))
    bins, more = summary["bins"], dict[str, list[str]]()
    if true_mean is not None:
        more["true mean z"] = [f"{z:.4f}" for z in true_mean]
        more["difference"] = [
            f"{b['mean_z'] - z:+.4f}" for b, z in zip(bins, true_mean, strict=True)
        ]
    elif "uncertainty" in summary:
        more["largest error"] = list(map(source_name, largest_sources(summary)))
    else:
        more["uncalibrated"] = [f"{each['uncalibrated_fraction']:.2%}" for each in bins]
    return [*header, *more], [row + rest for row, *rest in zip(rows, *more.values(), strict=True)]


def show_comparison(runs: Sequence[Any], output: Path) -> None:
    """Print the tables of `phenoz compare`."""
    from phenoz.report.comparison import Compared, comparison_tables
    from phenoz.report.cosmo_tables import chain_tables

    of_nz = isinstance(runs[0], Compared)
    for table in comparison_tables(runs) if of_nz else chain_tables(runs):
        if table.rows:
            print(table.caption)
            _show_table(table.header, table.rows, first_number=table.first_number)
    print("In brackets: the change from the first run. " * of_nz + f"Page: {output}")


def show_cosmology(summary: "CosmoSummary", output: Path) -> None:
    """Print what `phenoz cosmo` found."""
    from phenoz.report.cosmo_tables import parameter_table, statements

    if "parameters" in summary:
        table = parameter_table(summary)
        _show_table(table.header, table.rows, first_number=table.first_number)
    print(*statements(summary), sep="\n")
    _show_warnings(summary["checks"])
    print(f"Results: {output}")


def show_targets(targets: "Targets", output: Path) -> None:
    """Print the gain that `phenoz targets` predicts."""
    errors = zip(targets.error_before, targets.error_after, strict=True)
    rows = [
        [str(number), f"{before:.4f}", f"{after:.4f}", f"{after / (before or 1) - 1:+.0%}"]
        for number, (before, after) in enumerate(errors, start=1)
    ]
    print("The error on mean z from shot noise, injections and sample variance, if all succeed:")
    _show_table(["bin", "now", "predicted", "change"], rows)
    print(f"{len(targets.table):,} targets: {output}")


def show_assigned(content: AssignedSummary, output: Path) -> None:
    """Print what `phenoz assign` did."""
    _show_table(*text_tables.count_rows(content["rows"].items()), first_number=2)
    _show_table(*text_tables.bin_rows(content))
    print(f"Assignments: {output / 'assignments'}")


def show_draft(draft: "Draft") -> None:
    """Print the guesses, what is left to fill in, and the next step."""
    from phenoz.config.loading import EDIT_ME

    print(f"Wrote {draft.path}, with these guesses:")
    _show_list(draft.guesses)
    if draft.edits:
        print(f"\nIt will not run until you replace each {EDIT_ME}:")
        _show_list(draft.edits)
    step = "edit" if draft.edits else "read"
    print(f"\nNext: {step} it, then run: phenoz check {shlex.quote(str(draft.path))}")


def show_checked(checked: "Checked", config: Path) -> None:
    """Print the sizes, the estimates and the next step."""
    print(f"No problems found in {config}.")
    if cost := checked.cost:
        print("Rows:", ", ".join(f"{name} {rows:,}" for name, rows in checked.rows.items()))
        print(
            f"Estimates, good to a factor of two: {_duration(cost.seconds)} on {cost.workers} "
            f"core{'s' * (cost.workers > 1)}, {_size(cost.memory)} of memory and "
            f"{_size(cost.disk)} of disk.\nThe first run after installing "
            "also compiles its kernels, for up to a minute."
        )
    _show_list(checked.notes)
    print(f"Next: phenoz {checked.command} {shlex.quote(str(config))}")


def _console() -> Console:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    return console


def _say(text: str, *, style: str | None = None) -> None:
    """Print a paragraph. A terminal breaks it between words, and a log gets it as one line."""
    console = _console()
    console.print(text, style=style, soft_wrap=not console.is_terminal)


def _show_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], *, first_number: int = 1
) -> None:
    """Print rows of text. Columns from `first_number` on are set flush right."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
    for index, heading in enumerate(header):
        table.add_column(
            heading, justify="left" if index < first_number else "right", overflow="fold"
        )
    for row in rows:
        table.add_row(*row)
    _console().print(table)


def _show_warnings(checks: Iterable[CheckSummary]) -> None:
    for check in checks:
        if not check["passed"]:
            _say(f"Warning: {check['message']}", style="yellow")


def _show_list(items: Iterable[str]) -> None:
    wrapper = textwrap.TextWrapper(
        shutil.get_terminal_size((100, 0)).columns,
        initial_indent="- ",
        subsequent_indent="  ",
        break_long_words=False,
        break_on_hyphens=False,
    )
    for item in items:
        print(wrapper.fill(item))


def _duration(seconds: float) -> str:
    size, unit = next((each for each in _UNITS if seconds >= 1.5 * each[0]), (1, "seconds"))
    return f"{seconds / size:.0f} {unit}"


def _size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{float(f'{size / 1e6:.2g}'):g} MB"
