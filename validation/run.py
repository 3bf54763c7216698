"""Run the science checks, or those named, and write their results into `results/`.

Each check is a module whose `main` returns whether it passed, or None if it could not run, and
blocks of Markdown. The pages mark where each one's results go. Checks start in the order in which
they are named, or else in that of the pages. A module that sets `SMOKE_TEST` has no right answer to
meet, so it can fail but is never said to have passed.
"""

import os
import re
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from filelock import FileLock
from processes import POOL, fresh_processes
from stamp import code_stamp

ROOT = Path(__file__).resolve().parents[1]
OUTCOMES = ROOT / "validation/results/README.md"
SKIPPED, FAILED = "Skipped", "**Failed**"
#: While one check works alone or waits for its last trial, the other's trials take the idle cores.
AT_ONCE = 2


def rewrite(page, pattern, text):
    """Replace what follows the first group in the first match of `pattern`."""
    with FileLock(ROOT / "validation/results/.lock"):
        content = re.sub(pattern, lambda found: found[1] + text, page.read_text("utf-8"), count=1)
        page.write_text(content, "utf-8")


def record(page, name, blocks):
    """Put a check's results between its marks."""
    rewrite(
        page, rf"(?s)(<!-- {name} -->\n).*?(?=<!-- end -->)", "\n" + "\n\n".join(blocks) + "\n\n"
    )


def record_outcome(name, outcome, cost):
    """Fill the last two cells of a check's row in the list of checks."""
    row = rf"(?m)^(\| \[`{name}`\][^|]*\|[^|]*\|)[^|\n]*\|[^|\n]*\|$"
    rewrite(OUTCOMES, row, f" {outcome} | {cost} |")


def outcome_of(check, passed):
    """Return the words for a result of the module `check`."""
    if passed is None:
        return SKIPPED
    if not passed:
        return FAILED
    return "Smoke test" if getattr(check, "SMOKE_TEST", False) else "Passed"


def measured(name):
    """Return a check's outcome and blocks, and the CPU seconds of this process and its children."""
    try:
        check = import_module(name)
        passed, blocks = check.main()
    finally:
        POOL.close()  # A child's time counts only once it has ended.
    return outcome_of(check, passed), blocks, sum(os.times()[:4])


def run_check(name, page):
    """Run a check in a process of its own, record it, and return its outcome.

    One that is skipped or stops early keeps its last table, under that table's commit.
    """
    stamp, cost = code_stamp(), ""
    try:
        with fresh_processes(1) as process:
            outcome, blocks, seconds = process.submit(measured, name).result()
    except (Exception, SystemExit) as error:
        outcome, blocks = FAILED, [traceback.format_exc()]
        cost = f"Stopped by `{type(error).__name__}`"
    else:
        if outcome != SKIPPED:
            record(page, name, [*blocks, stamp])
            cost = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
    record_outcome(name, outcome, cost)
    print("\n\n".join([f"{name}: {outcome} {cost}", *blocks, ""]), end="", flush=True)
    return outcome


def main(wanted):
    known = {
        name: page
        for page in sorted(ROOT.glob("validation/results/*.md"))
        for name in re.findall(r"<!-- (\w+) -->", page.read_text("utf-8"))
        if name != "end"
    }
    if unknown := set(wanted) - set(known):
        sys.exit(f"There is no check {min(unknown)}. The checks: {', '.join(known)}.")
    names = wanted or list(known)
    with ThreadPoolExecutor(AT_ONCE) as checks:
        outcomes = list(checks.map(run_check, names, map(known.get, names)))
    failed = [name for name, outcome in zip(names, outcomes, strict=True) if outcome == FAILED]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    main(sys.argv[1:])
