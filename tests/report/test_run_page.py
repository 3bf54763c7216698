import re
from dataclasses import replace

from surveys import Survey

import phenoz
from phenoz.mock import PRESETS
from phenoz.pipeline.mock_files import write_mock


def test_report_is_self_contained_and_users_names_stay_text(tmp_path):
    name = r"<script>$\x$"
    survey = Survey()
    deep = {"bands": [name, *"grizJ"]}
    deep |= {key: [f"{key}_{band}" for band in "ugrizJ"] for key in ("flux", "flux_err")}
    results = phenoz.run(survey.write(tmp_path, deep=deep))
    page = (results.folder / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    assert set(re.findall(r'(?:src|href)="(#|[a-z]+:)', page)) == {"#", "data:"}
    assert all(f"{entry['mean_z']:.4f}" in page for entry in results.summary["bins"])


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
        "adds to the variance",
        "copy the nearest",
        "by deep magnitude",
        "The deep fields",
        "weighted by their",
    ):
        assert re.search(f"<figcaption>[^<]*{re.escape(caption)}", page)
