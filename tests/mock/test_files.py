from dataclasses import replace

import pyarrow.parquet as pq
import pytest
import yaml
from numpy.testing import assert_array_equal

from phenoz.commands import examples
from phenoz.commands.examples import FILES, mock_config, write_mock
from phenoz.config.loading import load_config
from phenoz.errors import InputError
from phenoz.mock import PRESETS, Effects, Universe


def small(name, **sizes):
    return replace(PRESETS[name], galaxies=25_001, deep_galaxies=2000, tile_pixels=64, **sizes)


def test_files_hold_the_universe(tmp_path, monkeypatch):
    monkeypatch.setattr(examples, "ROW_GROUP", 10_000)
    preset, calls = small("des-y6-lens"), []
    path = write_mock(preset, tmp_path, seed=3, progress=lambda *call: calls.append(call))
    universe = Universe(preset, 3)
    assert all((tmp_path / name).exists() for name in FILES)
    for name in ("wide", "deep", "injections"):
        table = pq.read_table(tmp_path / f"{name}.parquet")
        for key, column in getattr(universe, name).items():
            assert_array_equal(table[key].to_numpy(), column)
    assert pq.read_metadata(tmp_path / "wide.parquet").num_row_groups == 3
    assert calls[-1][1:] == (25_001, 25_001)
    config = yaml.safe_load(path.read_text())
    assert sum(config["deep"]["area_deg2"].values()) == pytest.approx(5.88)
    assert len(config["selection"]["stars"]["lines"]) == len(config["tomography"]["edges"]) - 1


def test_a_new_mock_replaces_the_last(tmp_path):
    write_mock(small("des-y3-source"), tmp_path, galaxies=100)
    preset = small("des-y3-source", redshifts="complete")
    config = yaml.safe_load(write_mock(preset, tmp_path, effects=Effects.ideal()).read_text())
    assert config["deep"]["area_deg2"] == float("inf")
    assert "field" not in config["deep"]
    assert [each["path"] for each in config["deep"]["redshift"]] == ["spectra.parquet"]
    assert not (tmp_path / "many_band.parquet").exists()


@pytest.mark.parametrize("name", ["des-y3-source", "kids-source"])
@pytest.mark.parametrize("failures", [False, True])
def test_failures_are_marked_in_the_configuration(name, failures):
    universe = Universe(small(name), effects=Effects(redshift_failures=failures))
    config = load_config(yaml.safe_load(mock_config(universe)))
    section = config.spectra or config.deep.catalogs[0]
    assert section.targeted == ("targeted" if failures else None)
    assert config.sample_kind.name == "source"


def test_refusals(tmp_path):
    with pytest.raises(InputError, match='Did you mean "des-y6-lens"'):
        write_mock("des-y6-lenses", tmp_path)
    (tmp_path / "wide.parquet").write_text("mine")
    with pytest.raises(InputError, match="would be overwritten"):
        write_mock("des-y6-lens", tmp_path)
