"""A receipt stands only while nothing that made the results, and none of them, has changed."""

import os
import sys

import pytest

from phenoz.errors import InputError
from phenoz.runtime import receipt
from phenoz.runtime.lock import locked
from phenoz.runtime.receipt import RECEIPT, Request

FILES = (
    *("config.yaml", "wide/a.csv", "linked.h5", "code/page.html"),
    *("site/numpy-2.0.dist-info/METADATA", "out/nz.txt", "out/maps/deep_1.npz"),
)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    for name in FILES:
        write(tmp_path / name, "old")
    (tmp_path / "out" / RECEIPT).parent.mkdir()
    monkeypatch.setattr(receipt, "ROOT", tmp_path / "code")
    monkeypatch.setattr(sys, "path", [str(tmp_path / "site"), *sys.path[1:]])
    return tmp_path


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def request(folder):
    return Request.of(folder / "config.yaml", (folder / "config.yaml").read_bytes())


def finish(begun, folder, require_unchanged=lambda: None):
    inputs = [str(folder / "wide")], [folder / "linked.h5"]
    begun.write_receipt(folder / "out", *inputs, ["nz.txt", "maps"], require_unchanged)


def is_met(folder):
    return request(folder).is_met(folder / "out")


def test_other_files_do_not_void_a_receipt(folder):
    assert not is_met(folder)
    finish(request(folder), folder)
    caches = (f"code/__pycache__/{name}" for name in ("page.pyc", "kernel.nbi", "kernel.1.nbc"))
    for name in ("run.log", "out/notes.txt", *caches):
        write(folder / name, "new")
    write(folder / "config.yaml", "old")
    assert is_met(folder)


@pytest.mark.parametrize(
    "name",
    [
        *("config.yaml", "wide/a.csv", "wide/b.csv", "wide/ReadMe", "linked.h5", "code/new.py"),
        *(
            "site/camb-2.0.dist-info/METADATA",
            "out/nz.txt",
            "out/maps/deep_1.npz",
            f"out/{RECEIPT}",
        ),
    ],
)
def test_an_edit_voids_it_even_if_the_size_and_time_are_kept(folder, name):
    finish(request(folder), folder)
    before = (folder / name if name in FILES else folder).stat()
    write(folder / name, "new")
    os.utime(folder / name, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not is_met(folder)


@pytest.mark.parametrize("name", ["wide/a.csv", "linked.h5", "code/page.html", "out/nz.txt"])
def test_a_lost_file_voids_it(folder, name):
    finish(request(folder), folder)
    (folder / name).unlink()
    assert not is_met(folder)


def test_it_does_not_stand_while_another_job_holds_the_folder(folder):
    finish(request(folder), folder)
    with locked(folder / "out"):
        assert not is_met(folder)


def test_there_is_none_if_the_configuration_or_an_input_changed_during_the_run(folder):
    def changed():
        raise InputError("an input changed")

    begun = request(folder)
    finish(begun, folder, changed)
    write(folder / "config.yaml", "new")
    finish(begun, folder)
    assert not (folder / "out" / RECEIPT).exists()
