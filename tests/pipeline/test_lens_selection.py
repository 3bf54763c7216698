from dataclasses import replace

import numpy as np
import pyarrow.parquet as pq
import pytest
import yaml
from surveys import Survey, assignments

import phenoz
from phenoz.commands.examples import write_mock
from phenoz.mock import GALAXY, PRESETS, photometry

PRESET = replace(
    PRESETS["des-y6-lens"], galaxies=50_000, deep_galaxies=8000, injections=3, wide_clustering=False
)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    config = write_mock(PRESET, tmp_path_factory.mktemp("lens"))
    config.write_text(
        config.read_text() + "report: false\nuncertainty: {points: 4, retrained_maps: 0}\n"
    )
    return phenoz.run(config)


def read(results, name):
    table = pq.read_table(results.folder.parent / f"{name}.parquet")
    return {column: table[column].to_numpy() for column in table.column_names}


def selected(results, columns):
    """Apply the selection as the manual states it."""
    with np.errstate(invalid="ignore"):
        r, i, z = (30 - 2.5 * np.log10(columns[f"flux_{b}"].astype(float)) for b in "riz")
    photo_z, cuts = columns["z_photo"], PRESET.wide.lens
    slope, intercept = np.array(cuts.star_lines)[
        np.digitize(photo_z, np.float32(cuts.edges[1:-1]))
    ].T
    steps = [
        (photo_z >= 0.2) & (photo_z < 1.05) & columns.get("detected", True),
        (i > 17.5) & (i < 18 + 4 * photo_z.astype(float)),
        ~(z - columns["mag_w1"] <= slope * (r - z) + intercept),
        ~results.cleaning.removes(*photometry(columns, "griz")),
    ]
    return np.logical_and.accumulate(steps)


def test_each_step_removes_what_it_says(results):
    wide = read(results, "wide")
    left = selected(results, wide)
    np.testing.assert_array_equal(assignments(results.folder)["row"], np.flatnonzero(left[-1]))
    removed = results.summary["selection"]["removed"]
    assert [sum(counts) for counts in removed.values()] == (-np.diff(left.sum(axis=1))).tolist()
    for before, after in (left[1:3], left[2:]):
        assert np.mean(wide["kind"][before & ~after] != GALAXY) > 0.5


def test_the_injections_pass_the_same_frozen_selection(results):
    expected = selected(results, read(results, "injections"))[-1].sum()
    assert results.summary["rows"]["injections"]["used"] == expected


def test_a_further_catalogue_passes_it_too(results, tmp_path):
    again = phenoz.assign(results.folder, results.folder.parent / "wide.parquet", output=tmp_path)
    assert again["rows"]["wide"] == results.summary["rows"]["wide"]


def test_vega_magnitudes_for_the_star_cut_are_flagged(results, tmp_path, monkeypatch):
    monkeypatch.chdir(results.folder.parent)
    config = yaml.safe_load((results.folder.parent / "config.yaml").read_text())
    config["selection"] = {"stars": {"w1_mag": "mag_w1 - 2.699", "lines": [1, -1.1]}}
    checks = phenoz.run(config | {"output": tmp_path}).summary["checks"]
    assert "star_cut" in {check["name"] for check in checks if not check["passed"]}


def test_chunks_and_workers_change_nothing(results, tmp_path, monkeypatch):
    monkeypatch.chdir(results.folder.parent)
    config = yaml.safe_load((results.folder.parent / "config.yaml").read_text())
    config |= {"output": tmp_path, "compute": {"chunk_rows": 7001, "workers": 1}}
    again = phenoz.run(config).summary
    assert {**again, "config": None} == {**results.summary, "config": None}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tomography": {"count": 3}}, "selection needs a photo-z"),
        ({"selection": {"magnitude": {"band": "y"}}}, 'band "y"'),
        ({"selection": {"stars": {"w1_mag": "w", "lines": [[1, 0]] * 3}}}, "each of 2 bins"),
        ({}, "wide.zero_point: the selection needs it"),
    ],
)
def test_refusals(tmp_path, changes, message):
    lenses = {"tomography": {"column": "zp", "edges": [0, 1, 2]}, "selection": {"magnitude": {}}}
    with pytest.raises(phenoz.InputError, match=message):
        phenoz.run(Survey().write(tmp_path, **lenses | changes))
