import pytest
from matplotlib.figure import Figure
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
    _, means, _, overlaps, _ = comparison_tables(compared)
    first, second = (run.nz for run in runs)
    assert means.header == ["bin", "<b>riz", "three"]
    change = second.mean[0] - first.mean[0]
    assert means.rows[0] == ["1", f"{first.mean[0]:.4f}", f"{second.mean[0]:.4f} ({change:+.4f})"]
    assert means.rows[3][2] == ""
    assert overlaps.rows[0][2].endswith(
        f"({1 - second.overlap[0, 1] / first.overlap[0, 1]:.0%} lower)"
    )
    assert "&lt;b&gt;riz" in page.read_text()
    assert "<b>riz" not in page.read_text()
    phenoz.compare([run.folder for run in runs], output=page)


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
