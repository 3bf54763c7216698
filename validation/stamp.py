"""The line that says which code made a table of results."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def code_stamp(root=ROOT):
    """Return a sentence with the checkout's commit and its date, and whether it has been edited.

    Results and pages do not count as edits, since the checks themselves write to them.
    """

    def git(*arguments):
        command = ["git", "-C", root, *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    try:
        commit = git("log", "-1", "--format=`%h` (%cs)")
        edited = git("status", "--porcelain", "--", ".", ":!validation/results", ":!*.md")
    except (OSError, subprocess.CalledProcessError):
        return "*Made outside a git checkout, by code of an unknown commit.*"
    return f"*Made by commit {commit}{', with uncommitted changes' if edited else ''}.*"
