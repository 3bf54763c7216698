"""Nothing of the user's is overwritten or deleted, and one job at a time holds a folder."""

import shutil
from pathlib import Path

import pytest
from small_runs import SMALL, results_in, small_survey

import phenoz
from phenoz import InputError
from phenoz.runtime.folder import claim, replacing, writing_example
from phenoz.runtime.store import Store

NAMES = ("summary.json", "nz.txt", "maps")


def job(folder, files=("summary.json", "nz.txt", "maps/1.npz"), text="ours", during=None):
    with claim(folder, NAMES), replacing(folder, NAMES) as staging:
        for name in files:
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)
        if during:
            during()


def test_a_folder_of_results_may_go_and_come_back(tmp_path):
    job(tmp_path)
    job(tmp_path, ("summary.json",))
    job(tmp_path, text="newer")
    assert (tmp_path / "maps/1.npz").read_text() == "newer"


@pytest.mark.parametrize("name", ["nz.txt", "maps/1.npz"])
def test_an_edited_file_stops_the_job_until_it_is_moved(tmp_path, name):
    job(tmp_path)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=f"{name} has been edited"):
        job(tmp_path, during=pytest.fail)
    (tmp_path / name).rename(tmp_path / "maps/mine")
    job(tmp_path, text="newer")
    assert [(tmp_path / each).read_text() for each in (name, "maps/mine")] == ["newer", "mine"]


@pytest.mark.parametrize("name", ["nz.txt", "maps/2.npz"])
def test_a_file_written_during_the_job_stays_with_the_earlier_results(tmp_path, name):
    job(tmp_path)
    expected = results_in(tmp_path) | {name: b"mine"}
    files = ("summary.json", "maps/2.npz")
    with pytest.raises(InputError, match="would be overwritten"):
        job(tmp_path, files, "newer", during=lambda: (tmp_path / name).write_text("mine"))
    assert results_in(tmp_path) == expected


def count(folder, key) -> int:
    return 7


def test_a_folder_of_ours_may_outlive_our_files_in_it(tmp_path):
    job(tmp_path)
    (tmp_path / "maps/notes").write_text("mine")
    job(tmp_path, ["summary.json"])
    assert results_in(tmp_path).keys() == {"summary.json", "maps/notes"}
    job(tmp_path)
    (tmp_path / "maps/notes").unlink()
    job(tmp_path, ["summary.json"])
    assert not (tmp_path / "maps").exists()


@pytest.mark.parametrize("name", ["nz.txt", "maps"])
def test_a_link_is_not_ours(tmp_path, name):
    job(tmp_path / "out")
    (tmp_path / "out" / name).rename(tmp_path / name)
    (tmp_path / "out" / name).symlink_to(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} was not written by phenoz"):
        job(tmp_path / "out")


def test_a_copy_of_the_folder_is_not_taken_for_edited(tmp_path):
    job(tmp_path / "out")
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    job(tmp_path / "copy", text="newer")
    assert set(results_in(tmp_path / "copy").values()) == {b"newer"}


def test_a_damaged_list_costs_no_file(tmp_path):
    job(tmp_path)
    (tmp_path / ".phenoz/written.json").write_text("")
    with pytest.raises(InputError, match=r"written\.json is damaged"):
        job(tmp_path)


def test_an_edited_example_is_kept(tmp_path):
    def example(config):
        with writing_example(tmp_path, ("config.yaml", "wide.csv"), config) as staging:
            (staging / "wide.csv").write_text("ours")

    example("seed: 1")
    example("seed: 2")
    (tmp_path / "wide.csv").write_text("mine")
    with pytest.raises(InputError, match=r"wide\.csv has been edited"):
        example("seed: 2")
    (tmp_path / "config.yaml").write_text("seed: 3")
    with pytest.raises(InputError, match="differs from this example's"):
        example("seed: 2")


def test_a_store_folder_of_the_user_s_keeps_their_files(tmp_path):
    theirs = ["notes.txt", ".partial-1", f"backup-{'0' * 20}/data", f"count-{'1' * 20}"]
    for name in theirs:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("mine")
    for key in (1, 2):
        store = Store(tmp_path)
        stage = store.run_in_folder("count", count, key)
        store.prune()
    assert {path.name for path in tmp_path.iterdir()} == {
        stage.folder.name,
        *(Path(name).parts[0] for name in theirs),
    }


@pytest.mark.parametrize("place", ["regions.parquet", "maps/deep.parquet", ".phenoz/staging/deep"])
def test_an_input_under_a_name_of_ours_is_refused(tmp_path, place):
    path = tmp_path / "out" / place
    config = small_survey().write(tmp_path, **SMALL, deep={"path": str(path)})
    path.parent.mkdir(parents=True)
    (tmp_path / "deep.parquet").rename(path)
    with pytest.raises(InputError, match="is an input, and would be replaced"):
        phenoz.run(config)


def test_a_folder_of_tables_cannot_be_the_output(tmp_path):
    config = small_survey().write(tmp_path, **SMALL, wide={"path": str(tmp_path / "out")})
    (tmp_path / "out").mkdir()
    (tmp_path / "wide.parquet").rename(tmp_path / "out/wide.parquet")
    with pytest.raises(InputError, match="could not tell inputs from results"):
        phenoz.run(config)


def test_inputs_may_lie_beside_the_results_while_a_second_job_is_turned_away(tmp_path):
    config, refused = small_survey().write(tmp_path, **SMALL, output=str(tmp_path)), []
    inputs = results_in(tmp_path)

    def intrude(description, done, _):
        if done == 1 and description.startswith(("Assigning galaxies", "Writing")):
            with pytest.raises(InputError, match="another phenoz job"):
                phenoz.run(config | {"seed": 2})
            refused.append(description)

    assert phenoz.run(config, progress=intrude).summary["seed"] == 1
    assert len(refused) == 2
    assert inputs.items() <= results_in(tmp_path).items()

    phenoz.assign(tmp_path, tmp_path / "wide.parquet", output=tmp_path / "more")
    with pytest.raises(InputError, match="another command's results"):
        phenoz.run(config | {"output": tmp_path / "more"})
