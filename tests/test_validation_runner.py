"""What `make validate` writes into the manual."""

import re
import subprocess

import pytest
import run
from stamp import code_stamp

ROW = "| [`{}`](page.md) | Something | {} |\n"
TABLE = "<!-- {0} -->\n\n{1} table\n\n{1} stamp\n\n<!-- end -->\n"
TOY = """
import os
from processes import POOL
SMOKE_TEST = {}
def main():
    return {}, ["new table"]
"""
#: Each toy check's result, whether it is a smoke test, its cells in the list, and its table's age.
TOYS = {
    "raises": (
        "POOL.map(int, 'x')",
        False,
        "**Failed** | Stopped by `ValueError`",
        "old",
    ),
    "dies": ("os._exit(1)", False, "**Failed** | Stopped by `BrokenProcessPool`", "old"),
    "passes": ("True", False, "Passed | N s", "new"),
    "smoke": ("True", True, "Smoke test | N s", "new"),
    "fails": ("False", True, "**Failed** | N s", "new"),
    "skips": ("None", False, "Skipped | ", "old"),
}


def test_every_outcome_is_recorded_whatever_the_other_checks_do(tmp_path, monkeypatch):
    (results := tmp_path / "validation/results").mkdir(parents=True)
    page, outcomes = results / "page.md", results / "README.md"
    page.write_text("".join(TABLE.format(name, "old") for name in TOYS))
    outcomes.write_text("".join(ROW.format(name, "Passed | 9 min") for name in TOYS))
    for name, (result, smoke, *_) in TOYS.items():
        (tmp_path / f"{name}.py").write_text(TOY.format(smoke, result))
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "OUTCOMES", outcomes)
    monkeypatch.setattr(run, "code_stamp", lambda: "new stamp")
    with pytest.raises(SystemExit, match=r"^Failed: raises, dies, fails$"):
        run.main([])
    listed = re.sub(r"\d+ s ", "N s ", outcomes.read_text())
    assert listed == "".join(ROW.format(name, toy[2]) for name, toy in TOYS.items())
    assert page.read_text() == "".join(TABLE.format(name, toy[3]) for name, toy in TOYS.items())
    with pytest.raises(SystemExit, match=r"^0$"):
        run.main(["passes"])


def test_the_stamp_names_the_commit_and_edits_outside_the_pages(tmp_path):
    def git(*arguments):
        author = ["-c", "user.name=A", "-c", "user.email=a@example.org"]
        return subprocess.check_output(["git", *author, *arguments], cwd=tmp_path, text=True)

    assert "unknown commit" in code_stamp(tmp_path)
    git("init", "--quiet")
    git("commit", "--allow-empty", "--message", "Begin")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs/page.md").write_text("results")
    assert git("rev-parse", "--short", "HEAD").strip() in code_stamp(tmp_path)
    assert "uncommitted" not in code_stamp(tmp_path)
    (tmp_path / "code.py").write_text("")
    assert "uncommitted" in code_stamp(tmp_path)
