"""From other people's files, through `phenoz init` and the stated edits, to a finished run."""

from dataclasses import replace

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from surveys import means

import phenoz
from phenoz import InputError
from phenoz.catalog import Table, TableSettings
from phenoz.commands.examples import true_means, write_demo, write_mock
from phenoz.config.loading import read_yaml
from phenoz.cosmology.twopoint import Layout, TwoPoint
from phenoz.export.twopoint import read_twopoint, write_twopoint
from phenoz.mock import PRESETS
from phenoz.nz import RedshiftDistribution

#: These only make the test quick.
QUICK = {
    "report": False,
    "modes": False,
    "uncertainty": {"realizations": 200, "points": 4, "retrained_maps": 1},
}
WHOLE_SKY = {"area_deg2: EDIT_ME": "area_deg2: .inf"}
SDSS_COLUMNS = "zs u g r i z u-g g-r r-i i-z eu eg er ei ez eu-g eg-r er-i ei-z"
#: The files, their redshift column, and the edits. The first also needs its columns named.
CASES = [
    ("formats/SDSS_MGS.train", "zs", WHOLE_SKY),
    ("formats/bpz_catalog_i2.cat", "zspec", WHOLE_SKY),
    ("formats/candels_cosmos_test.txt", "z_spec", {}),
    ("formats/hdfn_fs99_eazy.cat", "z_spec", {"area_deg2: EDIT_ME": "area_deg2: 0.0015"}),
    ("formats/output_table_conv_test.hdf5", "redshift", WHOLE_SKY),
    ("dc2/test_dc2_training_9816.hdf5", "redshift", WHOLE_SKY),
    ("cardinal/deep_0.hdf5_5000.hdf5", "z", {}),
    ("cardinal/deep_0.hdf5_spec_500.hdf5", "z", {}),
    ("cardinal/deep_0.hdf5_5000.hdf5 cardinal/deep_0.hdf5_spec_500.hdf5", "z", {}),
    ("zcosmos/zcosmost_bright20k.csv", "zpec", {}),
]


def finished(draft, edits, monkeypatch):
    text = draft.path.read_text()
    assert len(draft.edits) == len(edits) <= 3
    for old, new in edits.items():
        text = text.replace(old, new, 1)
    draft.path.write_text(text)
    monkeypatch.chdir(draft.path.parent)
    return phenoz.run(read_yaml(draft.path) | QUICK)


def assert_near_truth(results, z_true):
    """The truth must be within four of the run's own standard deviations."""
    errors = np.array([entry["mean_z_err"] for entry in results.summary["bins"]])
    assert np.all(np.abs(means(results) - true_means(results, z_true)) < 4 * errors)


@pytest.mark.slow
@pytest.mark.parametrize(("names", "redshift", "edits"), CASES, ids=[case[0] for case in CASES])
def test_files_with_redshifts_run(tmp_path, data_dir, monkeypatch, names, redshift, edits):
    files = [data_dir / name for name in names.split()]
    columns = SDSS_COLUMNS.split() if "SDSS" in names else None
    draft = phenoz.init(*files, output=tmp_path / "config.yaml", columns=columns)
    assert read_yaml(draft.path)["spectra" if files[1:] else "deep"]["redshift"] == redshift
    results = finished(draft, edits, monkeypatch)
    table = Table.open(TableSettings(path=files[0], columns=columns), key="truth")
    z_true = table.read_all({"z": redshift})[1]["z"]
    if "hdfn" in names:  # Most of its galaxies have no redshift to compare with.
        assert all(entry["mean_z_err"] > 0 for entry in results.summary["bins"])
    else:
        assert_near_truth(results, z_true)


@pytest.mark.slow
def test_the_demo_runs(tmp_path, monkeypatch):
    write_demo("sdss", tmp_path)
    draft = phenoz.init(*tmp_path.glob("*.parquet"), output=tmp_path / "draft.yaml")
    results = finished(draft, WHOLE_SKY, monkeypatch)
    assert_near_truth(results, pq.read_table(tmp_path / "wide.parquet")["z_true"].to_numpy())


@pytest.mark.slow
def test_two_files_and_one_edit_give_sources_for_cosmology(tmp_path, monkeypatch):
    write_demo("sdss-direct", tmp_path)
    draft = phenoz.init(*tmp_path.glob("*.parquet"), output=tmp_path / "draft.yaml")
    results = finished(draft, WHOLE_SKY, monkeypatch)
    assert results.summary["config"]["spectra"]["redshift"] == "z"
    assert_near_truth(results, pq.read_table(tmp_path / "wide.parquet")["z_true"].to_numpy())

    layout = Layout.of(np.geomspace(20, 200, 3), sources=4)
    other = RedshiftDistribution(np.linspace(0, 2, 5), np.eye(4))
    write_twopoint("shear.fits", TwoPoint(layout, np.zeros(len(layout)), None, other, None))
    config = {"task": "predict", "data": "shear.fits", "model": "des-y3-shear", "report": False}
    phenoz.cosmo(config | {"sources": results.folder, "output": "predicted"})
    assert read_twopoint("predicted/synthetic.fits").sources.mean == pytest.approx(results.nz.mean)


@pytest.mark.slow
def test_a_mock_runs(tmp_path, monkeypatch):
    preset = replace(PRESETS["des-y3-source"], deep_galaxies=8000, wide_clustering=False)
    write_mock(preset, tmp_path, galaxies=20_000)
    files = (tmp_path / f"{name}.parquet" for name in ("injections", "wide", "deep"))
    draft = phenoz.init(*files, output=tmp_path / "draft.yaml")
    content = read_yaml(draft.path)
    assert (content["deep"]["position"], content["deep"]["field"]) == (["ra", "dec"], "field")
    assert (content["wide"]["weight"], content["wide"]["response"]) == ("weight", "response")
    results = finished(draft, {}, monkeypatch)
    assert_near_truth(results, pq.read_table(tmp_path / "wide.parquet")["z_true"].to_numpy())


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("des_wide/des_bfd_10k.fits", {"bands": list("griz"), "flux_var": "cov_Mf_{band}"}),
        ("dc2/rubin_dm_dc2_example.pq", {"flux": "{band}_gaap1p0Flux", "zero_point": 31.4}),
    ],
)
def test_files_without_redshifts_become_the_wide_sample(tmp_path, data_dir, name, expected):
    content = read_yaml(phenoz.init(data_dir / name, output=tmp_path / "config.yaml").path)
    assert expected.items() <= content["wide"].items()
    assert content["deep"]["path"] == content["deep"]["redshift"] == "EDIT_ME"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("formats/SDSS_MGS.train", "19 values.* 18 .*--columns"),
        ("formats/des_y3_luptitudes_pandas.h5", "only lup_r with errors.* Colours"),
        ("des_wide/som_wide_32_32_1e7_y6preliminary.npy", "NumPy array"),
    ],
)
def test_other_files_are_refused_with_the_reason(tmp_path, data_dir, name, message):
    with pytest.raises(InputError, match=message):
        phenoz.init(data_dir / name, output=tmp_path / "config.yaml")


def test_a_file_of_several_tables_is_refused_with_the_option_that_picks_one(tmp_path):
    with h5py.File(tmp_path / "two.h5", "w") as file:
        file["north/x"], file["south/x"] = np.ones(3), np.ones(3)
    with pytest.raises(InputError, match=r"north, south\. Here, give it as --group NAME"):
        phenoz.init(tmp_path / "two.h5", output=tmp_path / "config.yaml")
