"""What ``phenoz init`` and ``phenoz check`` print."""

import shlex
import shutil
import textwrap
from collections.abc import Iterable
from pathlib import Path

from phenoz.pipeline.checking.check import Checked
from phenoz.pipeline.config.salvage import EDIT_ME
from phenoz.pipeline.drafting.init import Draft

_UNITS = ((3600, "hours"), (60, "minutes"))


def show_draft(draft: Draft) -> None:
    """Print the guesses, what is left to fill in, and the next step."""
    print(f"Wrote {draft.path}, with these guesses:")
    _show_list(draft.guesses)
    if draft.edits:
        print(f"\nIt will not run until you replace each {EDIT_ME}:")
        _show_list(draft.edits)
    step = "edit" if draft.edits else "read"
    print(f"\nNext: {step} it, then run: phenoz check {shlex.quote(str(draft.path))}")


def show_checked(checked: Checked, config: Path) -> None:
    """Print the sizes, the estimates and the next step."""
    print(f"No problems found in {config}.")
    if cost := checked.cost:
        print("Rows:", ", ".join(f"{name} {rows:,}" for name, rows in checked.rows.items()))
        print(
            f"Estimates, good to a factor of two: {_duration(cost.seconds)} on {cost.workers} "
            f"core{'s' * (cost.workers > 1)}, {_size(cost.memory)} of memory and "
            f"{_size(cost.disk)} of disk.\nThe first run with a given number of bands "
            "also compiles its kernels, for up to a minute."
        )
    _show_list(checked.notes)
    print(f"Next: phenoz {checked.command} {shlex.quote(str(config))}")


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
