import shutil

import numpy as np
import pytest
from matplotlib.figure import Figure
from small_runs import SMALL, small_survey
from surveys import Survey

import phenoz
from phenoz.report.comparison import comparison_tables
from phenoz.report.page import render_picture


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder, survey = tmp_path_factory.mktemp("runs"), Survey()
    changes = {"<b>riz": {"wide": {"bands": list("riz")}}, "three": {"tomography": {"count": 3}}}
    return [
        phenoz.run(
            survey.write(folder, output=str(folder / name / "out"), report=False, **settings)
        )
        for name, settings in changes.items()
    ]


def test_tables_give_each_runs_values_and_their_change(runs, tmp_path):
    page = tmp_path / "compare.html"
    compared = phenoz.compare([run.folder for run in runs], output=page)
    _, shared, means, changes, _, overlaps, *_ = comparison_tables(compared)
    assert shared.rows[0][1].startswith("different")
    assert not changes.rows
    first, second = (run.nz for run in runs)
    assert means.header == ["bin", "<b>riz", "three"]
    change = second.mean[0] - first.mean[0]
    own = ["{mean_z:.4f} ± {mean_z_err:.4f}".format(**run.summary["bins"][0]) for run in runs]
    assert means.rows[0] == ["1", own[0], f"{own[1]} ({change:+.4f})"]
    assert means.rows[3][2] == ""
    assert overlaps.rows[0][2].endswith(
        f"({1 - second.overlap[0, 1] / first.overlap[0, 1]:.0%} lower)"
    )
    assert "&lt;b&gt;riz" in page.read_text()
    assert "<b>riz" not in page.read_text()
    phenoz.compare([run.folder for run in runs], output=page)


def test_changes_have_errors_and_the_bins_are_compared_galaxy_by_galaxy(tmp_path):
    survey, errors = small_survey(), {"realizations": 50, "points": 4, "retrained_maps": 0}
    config = survey.write(tmp_path, **SMALL | {"uncertainty": errors})

    def run(output, edge, **changes):
        bins = {"column": "zp", "edges": [-9, edge, 9]}
        return phenoz.run(config | {"output": output, "tomography": bins} | changes)

    runs = [
        run(str(tmp_path / "first"), 0.7),
        run(None, 0.7, deep=config["deep"] | {"select": "id < 1000"}, seed=5),
        run(str(tmp_path / "moved"), 0.8, uncertainty={"realizations": 0}),
    ]
    compared, photo_z = phenoz.compare(runs), survey.wide["zp"]
    assert [each.same_bins for each in compared] == [True, True, False]
    assert compared[2].moved == pytest.approx(np.mean((photo_z >= 0.7) & (photo_z < 0.8)))
    _, shared, means, changes, *_ = comparison_tables(compared)
    assert shared.rows[0][1] == "the same"
    assert "wide" in shared.rows[0][2]
    assert "±" not in means.rows[0][3]
    whole, part = (each.summary["bins"][0]["mean_z_err"] for each in runs[:2])
    assert len(changes.rows) == 2
    assert changes.rows[0][3:] == [f"{np.sqrt(part**2 + n * whole**2):.4f}" for n in (1, -1)]
    shutil.rmtree(tmp_path / "first/assignments")
    assert [each.same_bins for each in phenoz.compare(runs)] == [True, None, False]


def test_another_file_is_not_overwritten(runs, tmp_path):
    (tmp_path / "mine.html").write_text("mine")
    with pytest.raises(phenoz.InputError, match="not an earlier comparison"):
        phenoz.compare([run.folder for run in runs], output=tmp_path / "mine.html")
    assert (tmp_path / "mine.html").read_text() == "mine"


def test_pdfs_replace_an_earlier_pages_and_never_a_users(runs, tmp_path):
    folder, folders = tmp_path / "a #1_figures", [run.folder for run in runs]
    folder.mkdir()
    (folder / "nz.pdf").write_text("mine")
    with pytest.raises(phenoz.InputError, match=r"nz\.pdf was not written by phenoz"):
        phenoz.compare(folders, output=tmp_path / "a #1.html")
    (folder / "nz.pdf").rename(folder / "mine.pdf")
    stale = render_picture(Figure(figsize=(1, 1)), "cosmology_contours", "")
    for name in (stale.file_name, "kept.pdf"):
        (folder / name).write_bytes(stale.pdf)
    phenoz.compare(folders, output=tmp_path / "a #1.html")
    left = {path.stem for path in folder.iterdir()}
    assert left == {"mine", "kept", "nz", "overlap", "cell_scatter"}
    assert 'href="a%20%231_figures/nz.pdf"' in (tmp_path / "a #1.html").read_text()


def test_runs_must_be_finished_and_differ(runs, tmp_path):
    with pytest.raises(phenoz.InputError, match="not a finished run"):
        phenoz.compare([runs[0].folder, tmp_path])
    with pytest.raises(phenoz.InputError, match="more than once"):
        phenoz.compare([runs[0].folder] * 2)
