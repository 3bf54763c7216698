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
from phenoz.results.scorecard import analyses, constraint_rows, describe_scorecard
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
    """Print a run's row counts, bins, warnings, verdict and assumptions.

    Parameters
    ----------
    summary, folder
        Those of a finished run.
    true_mean
        Shape (bins,): a mock's true mean redshifts, to set beside the estimates.
    """
    _show_table(*text_tables.count_rows(summary["rows"].items()), first_number=2)
    _console().print(f"{text_tables.describe_sample(summary)}.", soft_wrap=True)
    header, rows = text_tables.bin_rows(summary)
    if true_mean is not None:
        place = header.index("σ68")
        header[place:place] = ["true mean z", "difference"]
        for row, entry, truth in zip(rows, summary["bins"], true_mean, strict=True):
            row[place:place] = [f"{truth:.4f}", f"{entry['mean_z'] - truth:+.4f}"]
    _show_table(header, rows)
    _show_table(*text_tables.bin_rows(summary, columns=text_tables.BIN_DETAILS))
    if card := summary.get("cosmology"):
        _show_table(*constraint_rows(analyses(card)))
        _console().print(describe_scorecard(card), soft_wrap=True)
    if score := summary.get("score"):
        from phenoz.results.score_tables import describe_score, score_tables

        _console().print(describe_score(score), soft_wrap=True)
        for table in score_tables(score):
            _show_table(*table)
    _show_warnings(summary["checks"])
    verdict = run_verdict(summary)
    _console().print(verdict.lead, verdict.message, soft_wrap=True)
    if verdict.assumes:
        print(ASSUMES)
        _show_list(verdict.assumes)
    if folder is not None:
        report = folder / "report.html"
        print(f"Report: {report}" if report.exists() else f"Results: {folder}")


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


def _show_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], *, first_number: int = 1
) -> None:
    """Print rows of text. Columns from `first_number` on are set flush right."""
    table = Table(box=box.SIMPLE_HEAD)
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
            _console().print(f"Warning: {check['message']}", style="yellow", soft_wrap=True)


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
