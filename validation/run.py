"""Run the science checks, or those named, and write their results into docs/validation.md.

Each check is a module whose `main` returns whether it passed, and blocks of Markdown. The page
marks where each one's results go, and in what order they run.
"""

import os
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from filelock import FileLock

PAGE = Path(__file__).resolve().parents[1] / "docs/validation.md"


def record(name, blocks):
    """Put a check's results between its marks."""
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    with FileLock(PAGE.with_suffix(".lock")):
        text = "\n" + "\n\n".join(blocks) + "\n\n"
        PAGE.write_text(marked.sub(lambda _: text, PAGE.read_text("utf-8"), count=1), "utf-8")


def main(wanted):
    known = [
        name for name in re.findall(r"<!-- (\w+) -->", PAGE.read_text("utf-8")) if name != "end"
    ]
    if unknown := set(wanted) - set(known):
        sys.exit(f"There is no check {min(unknown)}. The checks: {', '.join(known)}.")
    failed = []
    for name in wanted or known:
        start = time.monotonic()
        passed, blocks = import_module(name).main()
        verdict = "passed" if passed else "FAILED"
        print(
            f"{name}: {verdict} in {time.monotonic() - start:.0f} s",
            *blocks,
            sep="\n\n",
            end="\n\n",
            flush=True,
        )
        record(name, blocks)
        failed += [] if passed else [name]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.path.append(str(PAGE.parents[1] / "tests"))  # For the surveys of real galaxies.
    main(sys.argv[1:])
