"""A run that is killed, out of disk or cut off from power resumes to the undisturbed result."""

import builtins
import errno
import io
import multiprocessing
import os
import re
import shutil
import signal
import stat
import sys
import time
from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from small_runs import SMALL, later_stages, results_in, small_survey

import phenoz
from phenoz import InputError

TIMED_KILLS, SWAP_KILLS = 13, 7


class Case:
    """A configuration, its undisturbed files, and those of an earlier run with another seed."""

    def __init__(self, folder, *, whole):
        survey = small_survey()
        self.folder, self.config = folder, survey.write(folder, **SMALL)
        if whole:
            self.config |= later_stages(folder, np.split(np.sort(survey.wide["z_true"]), 2))
        earlier = {"seed": 2, "output": folder / "earlier", "compute": {"chunk_rows": 300}}
        self.earlier = results_in(phenoz.run(self.config | earlier).folder)
        shutil.rmtree(folder / "earlier/store")
        start = time.perf_counter()
        self.final = self.run(folder / "final")
        self.seconds = time.perf_counter() - start
        assert self.earlier["nz.fits"] != self.final["nz.fits"]

    def run(self, output):
        return results_in(phenoz.run(self.config | {"output": output}).folder)

    def copy(self, name, output):
        return shutil.copytree(self.folder / name, output)


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    return Case(tmp_path_factory.mktemp("estimate"), whole=False)


def killed(case, output, *, after=None, at_move=None):
    """Run in a child, and kill it after some seconds or at a step of swapping the results in."""

    def work():
        moves = []

        def count(event, arguments):
            if event in ("os.rename", "os.remove") and (moves or arguments[0].endswith(".before")):
                moves.append(event)
                if len(moves) == at_move:
                    os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(count)
        case.run(output)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    child.join(after or 120)
    child.kill()
    child.join()
    assert child.exitcode in (0, -signal.SIGKILL)
    return child.exitcode != 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_twenty_kills_each_resume_to_the_undisturbed_result(tmp_path):
    case, rng = Case(tmp_path, whole=True), np.random.default_rng(8)
    # The swap moves two lists, deletes the summary and the stale files, and moves every new one.
    steps = 3 + len(case.earlier.keys() - case.final.keys()) + len(case.final)
    moves = [2, *rng.choice(np.arange(3, steps - 1), SWAP_KILLS - 3, False), steps - 1, steps]
    shares = (np.arange(TIMED_KILLS) + rng.uniform(size=TIMED_KILLS)) / TIMED_KILLS
    moments = [{"after": s * case.seconds} for s in shares] + [{"at_move": n} for n in moves]
    states = Counter()
    for number, moment in enumerate(moments):
        output = case.copy("earlier", tmp_path / str(number))
        while not killed(case, output, **moment):  # It finished first.
            moment["after"] *= 0.8
            shutil.rmtree(output)
            case.copy("earlier", output)
        left = results_in(output)
        whole = {"earlier": left == case.earlier, "final": left == case.final}
        assert any(whole.values()) or "summary.json" not in left, moment
        states[next((name for name in whole if whole[name]), "swapping")] += 1
        assert case.run(output) == case.final, moment
        assert not list(output.rglob(".partial-*"))
    assert states.keys() == {"earlier", "swapping", "final"}


class FullDisk:
    """Fails each write under `output` once, so that every attempt gets one write further."""

    def __init__(self, monkeypatch, output):
        self.output, self.failed, self.seen = output, set(), Counter()

        def opened(path, mode="r", *_, **__):
            return path if set(mode) & set("wax") else None

        def flushed(descriptor):
            return output / "flush" if stat.S_ISREG(os.fstat(descriptor).st_mode) else None

        for module, name, target in [
            (builtins, "open", opened),
            (io, "open", opened),
            (pq, "write_table", lambda _, path, **__: path),
            (os, "mkdir", lambda path, *_: None if Path(path).exists() else path),
            (os, "replace", lambda old, new: new if ".partial-" in str(old) else None),
            (os, "fsync", flushed),
        ]:
            monkeypatch.setattr(module, name, self.failing(getattr(module, name), target))

    def failing(self, function, target):
        def write(*arguments, **options):
            path = str(target(*arguments, **options))
            if path.startswith(f"{self.output}/"):
                place = re.sub("[0-9a-f]{32}", "", path)
                self.seen[place] += 1
                if (place, self.seen[place]) not in self.failed:
                    self.failed.add((place, self.seen[place]))
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return function(*arguments, **options)

        return write


@pytest.mark.slow
def test_a_full_disk_at_each_write_is_named_and_keeps_the_earlier_results(case, tmp_path):
    output = case.copy("earlier", tmp_path / "out")
    with pytest.MonkeyPatch.context() as monkeypatch:
        disk = FullDisk(monkeypatch, output)
        for _ in range(300):
            disk.seen.clear()
            try:
                case.run(output)
                break
            except InputError as error:
                assert re.match("output: the disk that holds .* is full", str(error))
            assert results_in(output) == case.earlier
            assert not (output / ".phenoz/staging").exists()
    assert len(disk.failed) > 2 * len(case.final)
    assert results_in(output) == case.final


def test_a_library_s_own_words_for_a_full_disk_are_understood(case, tmp_path, monkeypatch):
    def short_write(*_, **__):
        raise OSError("2880 requested and 100 written")

    output, usage = case.copy("final", tmp_path / "out"), shutil.disk_usage(tmp_path)
    monkeypatch.setattr("phenoz.results.exports.write_nz", short_write)
    with pytest.raises(OSError, match="requested"):
        case.run(output)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=0))
    with pytest.raises(InputError, match="is full"):
        case.run(output)
    assert results_in(output) == case.final


def emptied(content):
    return b""


def zeroed(content):
    return bytes(len(content))


def flipped(content, place=None):
    place = place or len(content) // 3
    return content[:place] + bytes([content[place] ^ 16]) + content[place + 1 :]


@pytest.mark.parametrize(
    ("pattern", "damage"),
    [
        ("store/*/*", emptied),
        ("store/*/*.parquet", zeroed),
        pytest.param("store/*/result.leaf*", zeroed, marks=pytest.mark.slow),
        pytest.param("store/*/*.npz", flipped, marks=pytest.mark.slow),
        pytest.param("store/*/*.parquet", flipped, marks=pytest.mark.slow),
        pytest.param("[ma]*/*.*", emptied, marks=pytest.mark.slow),
    ],
)
def test_files_damaged_by_a_power_cut_are_made_again(case, tmp_path, pattern, damage):
    output = case.copy("final", tmp_path / "out")
    paths = list(output.glob(pattern))
    assert paths
    for path in paths:
        path.write_bytes(damage(path.read_bytes()))
    assert case.run(output) == case.final


def test_the_chunks_of_an_unfinished_stage_are_checked(case, tmp_path):
    output = case.copy("final", tmp_path / "out")
    (stage,) = output.glob("store/wide_cells-*")
    (stage / "result.npz").unlink()
    parts = sorted(stage.glob("*.parquet"))
    parts[0].write_bytes(b"")
    parts[1].with_suffix(".npz").write_bytes(b"")
    cells = pq.read_metadata(parts[2]).row_group(0).column(1)
    place = cells.data_page_offset + cells.total_compressed_size - 40
    parts[2].write_bytes(flipped(parts[2].read_bytes(), place))  # Only a checksum shows this.
    with pytest.raises(InputError, match=f"{parts[2].name} was damaged"):
        case.run(output)
    assert case.run(output) == case.final
