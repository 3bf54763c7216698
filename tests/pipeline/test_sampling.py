from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from phenoz.catalog import Catalog, CatalogSettings, Table
from phenoz.catalog.catalog import FurtherColumn
from phenoz.config.samples import SelectionConfig, TomographyConfig
from phenoz.pipeline import sampling
from phenoz.pipeline.reader import SurveyReader
from phenoz.runtime.workers import Workers
from phenoz.seeds import lowest_ranks

ROWS, SIZE, SEED = 64_000, 1000, 3
ROW = np.arange(ROWS)
PHOTOMETRY = {"bands": ["r", "i"], "flux": "flux_{band}", "flux_err": "err_{band}"}


@pytest.fixture
def columns(monkeypatch):
    monkeypatch.setattr(sampling, "SMALL_ROWS", 0)
    monkeypatch.setattr(sampling, "LEAST_STRETCHES", 80)
    values = np.random.default_rng(0).lognormal(5, 1, (4, ROWS))
    return dict(zip(["flux_r", "flux_i", "err_r", "err_i"], values, strict=True))


def sample(rule=None, workers=1, chunk_rows=ROWS, **settings):
    settings = CatalogSettings(**settings, **PHOTOMETRY, check_photometry=False)
    further = {"binned_by": FurtherColumn("bin", "bin")} if rule else {}
    catalog = Catalog.from_table(Table.open(settings, key="wide"), settings, further)
    rule = rule and TomographyConfig(column="bin", **rule)
    reader = SurveyReader(catalog, ("r", "i"), rule, SelectionConfig())
    with ThreadPoolExecutor(workers) as pool:
        return sampling.fair_sample(reader, SIZE, SEED, Workers(pool, workers, chunk_rows))


def simple_sample(rows):
    return rows[lowest_ranks(rows, SIZE, SEED)]


def test_a_mixed_catalogue_is_sampled_from_blocks_however_it_is_split(columns, tmp_path):
    rows = sample(table=columns).row
    assert len(rows) == SIZE
    assert len(np.unique(rows // 50)) == 80  # One block in each stretch of 800 rows.
    table = pa.table(columns)
    for name, part in enumerate([table[:777], table[777:]]):
        pq.write_table(part, tmp_path / f"{name}.parquet")
    assert_array_equal(sample(path=str(tmp_path), workers=2, chunk_rows=333).row, rows)


def test_every_row_has_the_same_chance_of_being_in_a_block():
    times = np.zeros(50)
    for seed in range(1600):
        for block in sampling._random_blocks(50, 2, seed):
            times[block.start : block.stop] += 1
    assert np.abs(times - 100).max() < 4 * 10  # Four binomial standard deviations.


@pytest.mark.parametrize("order", ["magnitude", "magnitude in each tile", "depth"])
def test_a_sorted_catalogue_gets_a_sample_of_single_rows(columns, order):
    if order == "depth":
        columns["err_i"] *= np.repeat(np.random.default_rng(1).lognormal(0, 1, 64), 1000)
    else:
        columns["flux_i"].reshape(1 if order == "magnitude" else 20, -1).sort()
    assert_array_equal(sample(table=columns, chunk_rows=9000).row, simple_sample(ROW))


@pytest.mark.parametrize("kept", [ROW % 100 == 0, ROW < 20_000])
def test_so_does_a_selection_that_keeps_few_rows_or_few_stretches(columns, kept):
    galaxies = sample(table=columns | {"kept": kept}, select="kept")
    assert_array_equal(galaxies.row, simple_sample(ROW[kept]))


@pytest.mark.parametrize("rule", [{"edges": [0.5, 1.5, 2.5]}, {"labels": [1, 2]}, {"edges": None}])
def test_a_rare_label_is_kept_whole(columns, rule):
    galaxies = sample(rule, table=columns | {"bin": 1 + (ROW < 5)}, chunk_rows=20_000)
    assert_array_equal(galaxies.row, np.r_[ROW[:5], simple_sample(ROW[5:])])
