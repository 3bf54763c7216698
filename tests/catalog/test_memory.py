"""A table in memory reads as the same data in a Parquet file does."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy import units
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.table import QTable
from astropy.table import Table as AstropyTable
from numpy.testing import assert_allclose, assert_array_equal

from phenoz import InputError
from phenoz.catalog import Catalog, CatalogSettings, Chunk, Table, TableSettings
from phenoz.config.loading import load_config, validate
from phenoz.config.schema import Config
from phenoz.som import SOM

LONG = 2**62 + 1
#: The same columns as Arrow and as NumPy hold them.
ARROW = pa.table(
    {
        "single": pa.array([1.1, None, 3.3, 4.4, 5.5], pa.float32()),
        "long": [LONG, LONG + 1, None, 4, 5],
        "unsigned": pa.array([2**64 - 2, 1, 2, 3, 4], pa.uint64()),
        "flag": [True, False, True, None, False],
        "text": ["a", "côté", None, "", "b"],
        "bytes": [b"a", b"bc", b"d", b"e", b"f"],
        "vector": [[1.0, 2.0], [3.0, None], [5.0, 6.0], [7.0, 8.0], [9.0, 10.0]],
    }
)
NUMPY = {
    "single": np.ma.masked_equal(np.array([1.1, 0, 3.3, 4.4, 5.5], ">f4"), 0),
    "long": np.ma.masked_equal(np.array([LONG, LONG + 1, 0, 4, 5], ">i8"), 0),
    "unsigned": np.array([2**64 - 2, 1, 2, 3, 4], np.uint64),
    "flag": np.ma.masked_array([True, False, True, True, False], [0, 0, 0, 1, 0]),
    "text": np.ma.masked_array(["a", "côté", "?", "", "b"], [0, 0, 1, 0, 0]),
    "bytes": np.array([b"a", b"bc", b"d", b"e", b"f"]),
    "vector": np.ma.masked_equal(np.arange(1.0, 11).reshape(5, 2), 4),
}
NULLABLE = {pa.int64(): "Int64", pa.float32(): "Float32", pa.bool_(): "boolean"}


def nullable_frame():
    types = {kind: pd.api.types.pandas_dtype(name) for kind, name in NULLABLE.items()}
    return ARROW.to_pandas(types_mapper=types.get)


FORMS = {
    "arrow": lambda: ARROW,
    "arrow in pieces": lambda: pa.concat_tables([ARROW[:2], ARROW[2:2], ARROW[2:]]),
    "arrays": lambda: NUMPY,
    "lists": lambda: ARROW.to_pydict() | {"single": ARROW["single"]},
    "astropy": lambda: AstropyTable(NUMPY),
    "structured": lambda: AstropyTable(NUMPY).as_array(keep_byteorder=True),
    "pandas": nullable_frame,
    "pandas on arrow": lambda: ARROW.to_pandas(types_mapper=pd.ArrowDtype),
    "categories": lambda: nullable_frame().astype({"text": "category"}),
    "named index": lambda: nullable_frame().set_index(["long", "text"]),
}


def open_table(**keys):
    return Table.open(TableSettings(**keys), key="wide")


def assert_reads_as_parquet(table, folder):
    pq.write_table(ARROW, folder / "table.parquet")
    stored, held = open_table(path=folder / "table.parquet"), open_table(table=table)
    for chunk in (Chunk(0, 5), Chunk(1, 4)):
        expected = stored.read(chunk, stored.columns)
        for reader in (held, pickle.loads(pickle.dumps(held))):
            for name, values in reader.read(chunk, stored.columns).items():
                assert_array_equal(values, expected[name], strict=values.dtype.kind != "U")
    assert held.read(Chunk(0, 2), ["long"])["long"].tolist() == [LONG, LONG + 1]
    assert held.files == []


@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_parquet(tmp_path, form):
    assert_reads_as_parquet(FORMS[form](), tmp_path)


@pytest.mark.parametrize("form", [AstropyTable, QTable, dict, "fits", "arrow"])
def test_units_give_the_zero_point(form):
    table = {"g": [1000.0, 2000.0] * units.nJy, "g_err": [100.0, 100.0] * units.nJy}
    if form == "fits":
        table = fits.table_to_hdu(AstropyTable(table)).data
    elif form == "arrow":
        schema = pa.schema(pa.field(name, pa.float64(), metadata={"unit": "nJy"}) for name in table)
        table = pa.table({name: column.value for name, column in table.items()}, schema)
    else:
        table = form(table)
    settings = CatalogSettings(table=table, bands=["g"], flux=["g"], flux_err=["g_err"])
    flux = Catalog.open(settings, key="wide").read_all().flux[:, 0]
    assert_allclose(flux, np.array([1000, 2000]) * 10 ** (-0.4 * (31.4 - 30)))


def test_a_masked_quantity_is_absent():
    table = QTable({"g": AstropyTable.MaskedColumn([1.0, 2.0], mask=[False, True], unit="nJy")})
    opened = open_table(table=table)
    assert_array_equal(opened.read(Chunk(0, 2), ["g"])["g"], [1, np.nan])
    assert opened.units("g") == {"nJy"}


def test_an_unreadable_column_matters_only_if_it_is_used():
    awkward = {
        "when": np.array(["2020-01-01"] * 2, "datetime64[D]"),
        "mixed": np.array([1, "a"], object),
        "sky": SkyCoord([1, 2], [3, 4], unit="deg"),
        "note": "not a column",
    }
    table = open_table(table={"z": [0.1, 0.2], **awkward})
    assert table.read_all({"z": "z"})[1]["z"].tolist() == [0.1, 0.2]
    for name in awkward:
        with pytest.raises(InputError, match=f'2 rows in memory has a column "{name}" that'):
            table.require(name)
    twice = open_table(table=pd.DataFrame([[1, 2, 3]], columns=["a", "a", "b"]))
    with pytest.raises(InputError, match="more than once"):
        twice.require("a")


def test_the_table_is_neither_copied_nor_changed_and_its_fingerprint_follows_it():
    frame = pd.DataFrame({"z": np.array([0.1, 0.2])}, copy=False)
    settings = TableSettings(table=frame)
    assert np.shares_memory(settings.path.source.values["z"].values, frame["z"].to_numpy())
    before = Table.open(settings, key="wide")
    before.read(Chunk(0, 2), ["z"])["z"][:] = 9
    assert frame["z"].tolist() == [0.1, 0.2]
    assert settings == TableSettings(table=frame.copy()) == TableSettings(**dict(settings))
    assert before.fingerprint() == open_table(table=frame.copy()).fingerprint()
    settings.path.source.values["z"].values.base[...] = 0.3
    assert Table.open(settings, key="wide").fingerprint() != before.fingerprint()


@pytest.mark.parametrize(
    "pair",
    [
        [{"z": np.ma.masked_array([1, 2], mask)} for mask in ([0, 1], [1, 0])],
        [{"z": [1.0] * unit} for unit in (units.nJy, units.uJy)],
        [pd.DataFrame({"z": pd.Categorical([word])}) for word in "ab"],
        [ARROW[:2], ARROW[1:3]],
    ],
)
def test_tables_that_differ_are_told_apart(pair):
    assert len({open_table(table=table).fingerprint() for table in pair}) == 2


def test_added_columns_are_joined_across_files(tmp_path):
    pq.write_table(ARROW[:2], tmp_path / "part1.parquet")
    pq.write_table(ARROW[2:], tmp_path / "part2.parquet")
    added = {"bin": np.arange(5), "flag": np.arange(5) * 10}
    for place in ({"path": tmp_path}, {"table": ARROW}):
        table = open_table(**place, added_columns=added, select="bin > 0 and single < 5")
        rows, columns, _ = table.read_all({"flag": "flag"})
        assert (rows.tolist(), columns["flag"].tolist()) == ([2, 3], [20, 30])
        other = open_table(**place, added_columns=added | {"bin": np.ones(5, int)})
        assert other.fingerprint() != table.fingerprint()
        with pytest.raises(InputError, match="have 4 rows, and the table has 5") as caught:
            open_table(**place, added_columns={"bin": np.arange(4)})
        assert caught.value.key == "wide.added_columns"


def configuration(**wide):
    table = {"f": np.ones((200_000, 2)), "e": np.ones((200_000, 2)), "z": [0.5] * 200_000}
    keys = {"table": table, "bands": ["g", "r"], "flux": "f", "flux_err": "e", "weight": "z"}
    deep = keys | {"redshift": "z", "area_deg2": 1}
    return {"wide": keys | wide, "deep": deep, "injections": {"table": dict(table)}}


def test_a_configuration_is_recorded_and_read_back():
    som = SOM(np.ones((6, 2)), shape=(2, 3), bands=["r", "g"])
    response = {"table": "response.npy", "snr": "z", "size_ratio": "z"}
    given = configuration(response=response, added_columns={"bin": np.zeros(200_000)})
    config = load_config(given | {"som": {"weights": {"wide": {"map": som}}}})
    assert config.deep.path == config.injections.path
    assert config.injections.weight is None  # It is the deep galaxy's, which counts once.
    assert config.wide.response.table == str(Path.cwd() / "response.npy")
    assert config.deep.catalog_table(0).path == config.deep.path
    stored = config.som.weights.wide[0].read()
    assert (stored.shape, list(stored.bands)) == ((2, 3), ["r", "g"])

    dumped = json.loads(json.dumps(config.model_dump(exclude_unset=True)))
    assert dumped["wide"]["table"] == "200,000 rows in memory"
    assert "path" not in dumped["wide"]
    recorded = validate(Config, dumped, Path.cwd(), recorded=True)
    assert json.loads(json.dumps(recorded.model_dump(exclude_unset=True))) == dumped
    with pytest.raises(InputError, match="was not saved"):
        Table.open(recorded.wide, key="wide")


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"path": "wide.fits"}, "^wide: give either path"),
        ({"table": "wide.fits"}, "^wide.table: .* Name a file under path"),
        ({"table": None, "path": np.ones(3)}, "^wide.path: .* goes under table"),
        ({"table": np.ones(3)}, "^wide.table: give a DataFrame"),
        ({"table": {"a": [1], "b": [1, 2]}}, '"a" has 1 and "b" has 2'),
        ({"added_columns": {}}, "^wide.added_columns: .* no column"),
    ],
)
def test_refusals(keys, message):
    with pytest.raises(InputError, match=message):
        load_config(configuration(**keys))
