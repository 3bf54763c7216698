"""What `make validate` writes into the manual."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import run
from stamp import code_stamp

ROW = "| [`toy`](page.md) | Something | {} |"


@pytest.mark.parametrize(
    ("passed", "smoke", "cells", "status"),
    [
        (True, False, "Passed | 0 s", 0),
        (False, False, "**Failed** | 0 s", "Failed: toy"),
        (True, True, "Smoke test | 0 s", 0),
        (False, True, "**Failed** | 0 s", "Failed: toy"),
        (None, False, "Skipped | ", 0),
    ],
)
def test_outcomes_and_tables(tmp_path, monkeypatch, passed, smoke, cells, status):
    (tmp_path / "docs").mkdir()
    page, outcomes = tmp_path / "docs/page.md", tmp_path / "docs/validation.md"
    page.write_text("<!-- toy -->\n\nold table\n\nold stamp\n\n<!-- end -->")
    outcomes.write_text(ROW.format("Passed | 9 min"))
    check = SimpleNamespace(main=lambda: (passed, ["new table"]), SMOKE_TEST=smoke)
    monkeypatch.setitem(sys.modules, "toy", check)
    monkeypatch.setattr(run, "ROOT", tmp_path)
    monkeypatch.setattr(run, "OUTCOMES", outcomes)
    monkeypatch.setattr(run, "code_stamp", lambda: "new stamp")
    with pytest.raises(SystemExit) as stopped:
        run.main(["toy"])
    assert stopped.value.code == status
    assert outcomes.read_text() == ROW.format(cells)
    age = "old" if passed is None else "new"
    assert page.read_text() == f"<!-- toy -->\n\n{age} table\n\n{age} stamp\n\n<!-- end -->"


def test_the_stamp_names_the_commit_and_edits_outside_the_manual(tmp_path):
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
