"""What `Results` gives a notebook."""

import io
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cached_property

import astropy.units as u
import numpy as np
import pytest
from astropy.table import Table
from numpy.testing import assert_allclose, assert_array_equal
from surveys import Survey, means

import phenoz
from phenoz import Results
from phenoz.cli.display import show_summary

ODD_SELECTION = r"0.2 <= z_mean #1 & {50%} $^~\| < 0.7"


def with_selection(results, text):
    bins = [entry | {"selection": text} for entry in results.summary["bins"]]
    return replace(results, summary=results.summary | {"bins": bins})


@pytest.mark.parametrize("sample", ["source", "lens"])
def test_results_in_memory_outlive_their_folder(release, sample, capsys):
    on_disk = Results.open(shutil.copytree(release / sample, "copy"))
    results = Results.in_memory(release / sample)
    shutil.rmtree(release)
    assert results.folder is None
    for name, part in vars(Results).items():
        if isinstance(part, cached_property | property):
            assert type(getattr(results, name)) is type(getattr(on_disk, name))
    assert_array_equal(results.ensemble.draws, on_disk.ensemble.draws)
    assert results.assignments() == on_disk.assignments()
    assert len(results.plot().axes) == 1
    assert_array_equal(results.table()["mean_z"], means(on_disk))
    assert [run.name for run in phenoz.compare([results, on_disk])] == ["run 1", "copy"]
    show_summary(results.summary, results.folder)
    assert "None" not in capsys.readouterr().out
    assert repr(results).startswith(f"<Results in memory: 2 {sample} bins from ")


def test_a_run_in_chunks_and_without_errors(tmp_path):
    survey = Survey(n_wide=1200, n_deep=600)
    survey.wide["name"] = np.array([f"g{row}" for row in range(1200)])
    changes = {"wide": {"id": "name", "select": "zp > 0.4"}, "injections": {"select": "zp > 0.4"}}
    changes |= {"uncertainty": {"realizations": 0}, "compute": {"chunk_rows": 100}}
    results = phenoz.run(survey.write(tmp_path, **changes))
    assigned, selected = results.assignments(), np.flatnonzero(survey.wide["zp"] > 0.4)
    assert assigned.column_names == ["row", "id", "wide_cell", "bin", "weight"]
    assert_array_equal(assigned["row"], selected)
    assert assigned["id"].to_pylist() == [f"g{row}" for row in selected]
    assert_array_equal(np.bincount(assigned["bin"])[1:], results.table()["n_galaxies"])
    assert "mean_z_err" not in results.table().colnames
    assert not results.plot().axes[0].collections
    assert "only as an estimate" in results._repr_html_()


def test_the_figure_holds_each_bins_density_and_bands(release):
    results = Results.open(release / "source")
    figure = results.plot()
    curves = [line.get_data() for line in figure.axes[0].lines if len(line.get_xdata()) > 2]
    assert_allclose([np.trapezoid(n, z) for z, n in curves], [1, 1])
    assert_allclose([np.trapezoid(n * z, z) for z, n in curves], means(results), atol=1e-6)
    assert len(figure.axes[0].collections) == 4
    assert figure._repr_png_().startswith(b"\x89PNG")


def test_matplotlib_is_loaded_late_and_left_as_it_was(release):
    script = f"""
import sys, phenoz
results = phenoz.Results.open("{release}/source")
results.nz, results.table(), results._repr_html_()
assert "matplotlib" not in sys.modules
import matplotlib
matplotlib.rcParams["font.size"] = 17
before = dict(dict.items(matplotlib.rcParams))
results.plot()._repr_png_()
assert "matplotlib.pyplot" not in sys.modules
assert dict(dict.items(matplotlib.rcParams)) == before
"""
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_the_table_has_the_summarys_values_and_keeps_them_in_a_file(release):
    results = Results.open(release / "lens")
    table = results.table()
    for number, (row, entry) in enumerate(zip(table, results.summary["bins"], strict=True), 1):
        single = {key: value for key, value in entry.items() if not isinstance(value, list)}
        assert dict(row) == {"bin": number} | single
    assert all(column.description for column in table.itercols())
    table.write("bins.ecsv")
    stored = Table.read("bins.ecsv")
    assert stored["n_eff_arcmin2"].unit == u.arcmin**-2
    assert list(stored["selection"]) == ["0.2 <= zp < 0.7", "0.7 <= zp < 1.4"]


def test_latex_has_symbols_and_escaped_text(release):
    table, text = (
        with_selection(Results.open(release / "lens"), "0.2 <= z_p").table(),
        io.StringIO(),
    )
    table[:1].write(text, format="latex", include_names=["selection", "mean_z"])
    assert text.getvalue().splitlines()[2:4] == [
        r"Selection & $\langle z\rangle$ \\",
        rf"0.2 $\leq$ z\_p & {table['mean_z'][0]:.4f} \\",
    ]


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex on PATH")
@pytest.mark.parametrize("sample", ["source", "lens"])
def test_latex_compiles(release, sample):
    table = with_selection(Results.open(release / sample), ODD_SELECTION).table()
    table["shape_noise"] = table["my_column"] = [0.2, 0.3]
    table.write("bins.tex")
    paper = r"\documentclass{article}\begin{document}\input{bins}\end{document}"
    done = subprocess.run(["pdflatex", "-halt-on-error", paper], capture_output=True, check=False)
    assert done.returncode == 0, done.stdout.decode()


def test_a_notebook_shows_the_bins_and_the_verdict_as_text(release):
    results = with_selection(Results.open(release / "lens"), "<img src=x>")
    results.summary["checks"].append({"name": "<script>", "passed": False, "message": ""})
    results.summary["verdict"] = {"usable": False, "assumes": ["No <iframe> is blended."]}
    assert repr(results).endswith("; not usable>")
    page = results._repr_html_()
    assert all(f"<td>{mean:.4f}" in page for mean in means(results))
    assert "Do not use this n(z)" in page
    assert all(
        f"&lt;{tag}" in page and f"<{tag}" not in page for tag in ("img", "script", "iframe")
    )
