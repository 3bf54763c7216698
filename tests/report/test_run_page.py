import re
from dataclasses import replace

import pytest
from markupsafe import escape

import phenoz
from phenoz.commands.examples import write_mock
from phenoz.mock import PRESETS


def test_report_is_self_contained_and_users_names_stay_text(marked_run, names):
    page = (marked_run.folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "<img src=x" not in page
    assert all(escape(names[thing]) in page for thing in ("column", "catalogue", "region"))
    assert set(re.findall(r'src="(.{5})', page)) == {"data:"}
    assert set(re.findall(r'href="(#|\w+[:/])', page)) == {"#", "data:", "figures/"}
    assert all(f"{entry['mean_z']:.4f}" in page for entry in marked_run.summary["bins"])
    assert all(digest in page for digest in marked_run.summary["inputs"].values())


def test_every_figure_has_a_small_pdf_whose_name_is_ours(marked_run):
    page = (marked_run.folder / "report.html").read_text(encoding="utf-8")
    files = {path.name: path.read_bytes() for path in (marked_run.folder / "figures").iterdir()}
    kinds = ["nz", "error_budget", "weighting", "redshift_make_up", "deep_fields", "nz_by_region_1"]
    kinds += ["deep_map", "wide_map", "cell_scatter"]
    assert re.findall(r'href="figures/([^"]*)\.pdf"', page) == kinds
    assert set(files) == {f"{kind}.pdf" for kind in kinds}
    assert page.count("<img") == len(kinds)
    assert all(pdf.startswith(b"%PDF") and len(pdf) < 200_000 for pdf in files.values())
    assert b"/Subtype /Image" in files["deep_fields.pdf"]


@pytest.mark.slow
def test_report_shows_the_selection_regions_and_redshift_catalogues(tmp_path):
    lens = PRESETS["des-y6-lens"]
    wide = replace(
        lens.wide, lens=replace(lens.wide.lens, edges=(0.2, 1.05), star_lines=((1, -1.1),))
    )
    preset = replace(lens, wide=wide, galaxies=20_000, deep_galaxies=8000, wide_clustering=False)
    config = write_mock(preset, tmp_path)
    config.write_text(config.read_text() + "uncertainty: {points: 4}\n")
    results = phenoz.run(config)
    page = (results.folder / "report.html").read_text()
    assert f"{results.summary['selection']['removed']['star_cut'][0]:,} (" in page
    assert f"{results.summary['redshift_catalogs'][1]['against_spectra']['sigma68']:.4f}" in page
    for caption in (
        "n(z) by depth",
        "share of the variance",
        "copy the nearest",
        "against spectra, by magnitude",
        "The fields on the sky",
        "weighted by their",
    ):
        assert re.search(f"<figcaption>[^<]*{re.escape(caption)}", page)
