"""Run the tutorials' code blocks, and put their output and figures back in the manual.

Each page runs from top to bottom in an empty folder, and any error stops this script.

- A ``sh`` or ``python`` block is run, unless ``<!-- not run: REASON -->`` is above it.
- A ``yaml`` block whose first line is ``# NAME.yaml`` is saved under that name.
- A ``text`` block below ``<!-- output -->`` is replaced by what the last block printed. With
  ``<!-- output: FIRST ... LAST -->`` it gets only the lines from one phrase to the other.
- An image below ``<!-- figure: FILE -->`` is replaced by that PNG, or a screenshot of that HTML.

Name pages on the command line to run only those.
"""

import io
import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
from contextlib import chdir, redirect_stdout
from pathlib import Path

from PIL import Image

PAGES = Path(__file__).resolve().parents[1] / "docs/tutorials"
STEP = re.compile(
    r"(?ms)^(?:<!-- (?P<mark>not run|output|figure)(?:: (?P<argument>[^\n]+))? -->\n)?"
    r"(?:```(?P<language>\w+)\n(?P<code>.*?)^```$|!\[[^]]*\]\((?P<image>[^)]+)\))"
)
#: In pixels.
WINDOW = {"width": 1000, "height": 1060}
PALETTE_COLOURS = 128


def run_block(language, code, names):
    """Run one block, with `names` as Python's globals, and return what it printed."""
    printed = io.StringIO()
    if language == "sh":
        done = subprocess.run(["sh", "-ec", code], capture_output=True, encoding="utf-8")
        if done.returncode:
            sys.exit(f"{code}exited with status {done.returncode}:\n{done.stdout}{done.stderr}")
        printed.write(done.stdout)
    elif language == "python":
        with redirect_stdout(printed):
            exec(code, names)
    elif language == "yaml" and (name := re.match(r"# (\S+\.yaml)\n", code)):
        Path(name[1]).write_text(code, "utf-8")
    return printed.getvalue().replace(f"{Path.cwd()}/", "")


def excerpt(printed, phrases):
    """Return the `printed` lines between two `phrases`, or all, without trailing spaces."""
    if phrases:
        first, last = map(re.escape, phrases.split(" ... "))
        if not (found := re.search(rf"(?m)^.*{first}(?s:.*?){last}.*$", printed)):
            sys.exit(f'"{phrases}" is not in this output:\n{printed}')
        printed = found[0]
    lines = "\n".join(line.rstrip() for line in printed.splitlines())
    return re.sub(r"\n{3,}", "\n\n", textwrap.dedent(lines)).strip("\n") + "\n"


def screenshot(page, browser):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as driver:
        tab = driver.chromium.launch(executable_path=browser).new_page(viewport=WINDOW)
        tab.goto(page.resolve().as_uri())
        return io.BytesIO(tab.screenshot())


def save_figure(source, target):
    """Save a figure with few colours, since it is committed."""
    if source.suffix == ".html":
        if not (browser := shutil.which("chromium") or shutil.which("chromium-browser")):
            print(f"There is no chromium on PATH, so {target.name} is not remade.")
            return
        source = screenshot(source, browser)
    image = Image.open(source).convert("RGB")
    image.quantize(PALETTE_COLOURS, Image.Quantize.MAXCOVERAGE).save(target, optimize=True)


def run_page(page):
    """Run a tutorial in the working folder, remake its figures, and return its new text."""
    names, printed = {"__name__": "__main__"}, ""

    def step(found):
        nonlocal printed
        if found["mark"] == "output":
            heading = found.string[found.start() : found.start("code")]
            return f"{heading}{excerpt(printed, found['argument'])}```"
        if found["mark"] == "figure":
            save_figure(Path(found["argument"]), page.parent / found["image"])
        elif found["code"] and not found["mark"]:
            printed = run_block(found["language"], found["code"], names)
        return found[0]

    return STEP.sub(step, page.read_text("utf-8"))


if __name__ == "__main__":
    for page in [Path(name).resolve() for name in sys.argv[1:]] or sorted(PAGES.glob("*.md")):
        print(f"Running {page.name}", flush=True)
        with tempfile.TemporaryDirectory() as folder, chdir(folder):
            page.write_text(run_page(page), "utf-8")
