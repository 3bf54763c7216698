"""Run the science checks, or those named, and write their results into the manual.

Each check is a module whose `main` returns whether it passed, and blocks of Markdown. The pages
mark where each one's results go, and in what order they run.
"""

import os
import re
import sys
import time
from importlib import import_module
from pathlib import Path

from filelock import FileLock

ROOT = Path(__file__).resolve().parents[1]


def record(page, name, blocks):
    """Put a check's results between its marks."""
    marked = re.compile(rf"(?<=<!-- {name} -->\n).*?(?=<!-- end -->)", re.DOTALL)
    with FileLock(ROOT / "docs/validation.lock"):
        text = "\n" + "\n\n".join(blocks) + "\n\n"
        page.write_text(marked.sub(lambda _: text, page.read_text("utf-8"), count=1), "utf-8")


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
        record(known[name], name, blocks)
        failed += [] if passed else [name]
    sys.exit(f"Failed: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    os.environ["OMP_NUM_THREADS"] = os.environ["OPENBLAS_NUM_THREADS"] = "1"
    sys.path.append(str(ROOT / "tests"))  # For the surveys of real galaxies.
    main(sys.argv[1:])
