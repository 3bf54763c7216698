"""Negative weights and responses: fill values are dropped, and noise is kept."""

import numpy as np
import pytest
from catalog.catalog_files import galaxy_columns, open_catalog, write

from phenoz.catalog import Galaxies, Table, TableSettings, weights
from phenoz.catalog.points import ColumnReader, Rows
from phenoz.catalog.weights import NegativeMarkers


def from_table(rng, rows):
    """A table of 100 entries, filled unevenly, whose fullest are negative."""
    grid = np.linspace(-0.2, 1, 100) + rng.normal(0, 0.02, 100)
    return grid[(100 * rng.random(rows) ** 2).astype(int)]


RESPONSES = {
    "constant": lambda rng, rows: np.full(rows, 0.7),
    "noisy": lambda rng, rows: rng.normal(0.7, 0.73, rows),
    "rounded": lambda rng, rows: rng.normal(0.7, 0.73, rows).round(2),
    "coarse": lambda rng, rows: rng.normal(0.7, 0.73, rows).round(1),
    "table": from_table,
}


def markers(values):
    table = Table.open(TableSettings(table={"R": values}), key="wide")
    return NegativeMarkers.find(table, [table.expression("R", key="R")]).values.get("R", [])


@pytest.mark.parametrize("kind", RESPONSES)
@pytest.mark.parametrize("fill", [None, -1, -9.99, -9.999, -7.77, -1.2676506e30, -1e300])
def test_only_the_fill_value_is_a_marker(kind, fill):
    values = RESPONSES[kind](np.random.default_rng(0), 100_000)
    if fill:
        values[::33] = fill
    with np.errstate(over="ignore"):
        assert markers(values) == ([np.float32(fill)] if fill else [])


@pytest.mark.parametrize("kind", ["constant", "noisy", "rounded"])
def test_a_fill_value_among_the_measured_ones(kind):
    values = RESPONSES[kind](np.random.default_rng(0), 20_000)
    values[::33] = -0.5
    assert markers(values) == [-0.5]


@pytest.mark.parametrize("filled", [slice(0, 30), slice(-30, None)])
def test_a_marker_at_either_end_is_dropped_whatever_the_chunks(tmp_path, monkeypatch, filled):
    monkeypatch.setattr(weights, "WHOLE_TABLE_CHUNK_ROWS", 500)
    monkeypatch.setattr(weights, "_MOST_VALUES", 700)
    response = RESPONSES["noisy"](np.random.default_rng(0), 3000)
    response[filled] = response[1500] = -1.25
    path = write(tmp_path, galaxy_columns(3000) | {"R": response})
    catalog = open_catalog(path, response="0.5 * R")
    for rows in (250, 3000):
        galaxies = Galaxies.concatenate(map(catalog.read, catalog.table.chunks(rows)))
        assert galaxies.counts.dropped == {"negative_weight": 31}
        assert np.array_equal(galaxies.weight, 0.5 * response[response != -1.25])


def test_measurement_drops_the_same_responses():
    columns = {"x": np.zeros(4), "R": np.array([0.7, -0.31, -9.99, 0.9])}
    wanted = {"ra": ("ra", "x"), "dec": ("dec", "x"), "response": ("response", "R")}
    reader = ColumnReader.open(Table.open(TableSettings(table=columns), key="sources"), wanted)
    assert reader.usable(Rows({"row": np.arange(4)}))["response"].tolist() == [0.7, -0.31, 0.9]


def test_a_first_negative_value_is_judged_with_the_chunks_before_it(monkeypatch):
    monkeypatch.setattr("phenoz.catalog.weights.WHOLE_TABLE_CHUNK_ROWS", 4)
    late = [0.5, 0.6, -2.5, -2.5]
    assert markers(np.array([0.5, 0.6, 0.7, 0.8, *late])) == [-2.5]
    assert markers(np.array([0.5, 0.6, 0.7, 2.4, *late])) == []
