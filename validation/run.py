"""Run the science checks, or those named, and write their results into the manual.

Each check is a module whose `main` returns whether it passed, or None if it could not run, and
blocks of Markdown. The pages mark where each one's results go, and in what order they run. A module
that sets `SMOKE_TEST` has no right answer to meet, so it can fail but is never said to have passed.
"""

import os
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from filelock import FileLock
from stamp import code_stamp

ROOT = Path(__file__).resolve().parents[1]
OUTCOMES = ROOT / "docs/validation.md"
SKIPPED, FAILED = "Skipped", "**Failed**"


def rewrite(page, pattern, text):
    """Replace what follows the first group in the first match of `pattern`."""
    with FileLock(ROOT / "docs/validation.lock"):
        content = re.sub(pattern, lambda found: found[1] + text, page.read_text("utf-8"), count=1)
        page.write_text(content, "utf-8")


def record(page, name, blocks):
    """Put a check's results between its marks."""
    rewrite(
        page, rf"(?s)(<!-- {name} -->\n).*?(?=<!-- end -->)", "\n" + "\n\n".join(blocks) + "\n\n"
    )


def record_outcome(name, outcome, seconds):
    """Fill the last two cells of a check's row in the list of checks."""
    took = f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
    row = rf"(?m)^(\| \[`{name}`\][^|]*\|[^|]*\|)[^|\n]*\|[^|\n]*\|$"
    rewrite(OUTCOMES, row, f" {outcome} | {'' if outcome == SKIPPED else took} |")


def outcome_of(check, passed):
    """Return the words for a result of the module `check`."""
    if passed is None:
        return SKIPPED
    if not passed:
        return FAILED
    return "Smoke test" if getattr(check, "SMOKE_TEST", False) else "Passed"


def main(wanted):
    known = {
        name: page
        for page in sorted(ROOT.glob("docs/**/*.md"))
        for name in re.findall(r"<!-- (\w+) -->", page.read_text("utf-8"))
        if name != "end"
    }
    if unknown := set(wanted) - set(known):
        sys.exit(f"There is no check {min(unknown)}. The checks: {', '.join(known)}.")
    failed = []
    for name in wanted or known:
        stamp, start, check = code_stamp(), time.monotonic(), import_module(name)
        passed, blocks = check.main()
        seconds, outcome = time.monotonic() - start, outcome_of(check, passed)
        print(f"{name}: {outcome} in {seconds:.0f} s", *blocks, sep="\n\n", end="\n\n", flush=True)
        record_outcome(name, outcome, seconds)
        if outcome != SKIPPED:  # A skipped check keeps its last table, under that table's commit.
            record(known[name], name, [*blocks, stamp])
        if outcome == FAILED:
            failed.append(name)
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    main(sys.argv[1:])
