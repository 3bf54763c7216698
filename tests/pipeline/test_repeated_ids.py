import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from small_runs import SMALL, small_survey

import phenoz
from phenoz.catalog import MISSING_INTEGER, Table, TableSettings
from phenoz.errors import InputError
from phenoz.pipeline import repeated_ids


def check(folder, *chunks):
    starts, parts = np.cumsum([0, *map(len, chunks)]), []
    for start, ids in zip(starts, chunks, strict=False):
        parts.append(folder / f"part-{start}.parquet")
        pq.write_table(pa.table({"row": start + np.arange(len(ids)), "id": ids}), parts[-1])
    table = Table.open(TableSettings(table={"id": np.arange(starts[-1])}), key="wide")
    repeated_ids.refuse_repeats(parts, table)


@pytest.mark.parametrize("spell", [int, float, str, "J{}+é".format])
def test_one_repeat_is_found_among_many_ranges(tmp_path, monkeypatch, spell):
    monkeypatch.setattr(repeated_ids, "HELD_IDS", 100)
    first, second = ([spell(n) for n in range(*ends)] for ends in ((0, 900), (900, 2000)))
    check(tmp_path, first, second)
    with pytest.raises(InputError, match=r"row 6 of .* row 2,001 of .*\(1 repeats"):
        check(tmp_path, first, [*second, spell(5)])
    assert all(path.suffix == ".parquet" for path in tmp_path.iterdir())


@pytest.mark.parametrize(
    ("chunks", "cleared"),
    [
        ([[9, 7, 8], [1], [2, 6]], True),
        ([[1, 2], [2, 3]], False),
        ([[2, 1, 2], [3]], False),
        ([[1, 9], [4, 5]], False),
        ([[1, 2], ["1"]], False),
    ],
)
def test_only_distinct_integers_in_separate_ranges_skip_the_search(chunks, cleared):
    ranges = [repeated_ids.distinct_range(np.array(ids)) for ids in chunks]
    assert repeated_ids.are_apart(ranges) == cleared


def test_absent_ids_may_repeat_and_types_may_differ(tmp_path):
    check(tmp_path, [MISSING_INTEGER] * 2, [np.nan, np.nan, 1.0], ["", "", "01"])
    for other in ([12.0], ["12"]):
        with pytest.raises(InputError, match="the ID 12 is"):
            check(tmp_path, [11, 12], other)


def test_a_tile_beside_its_copy_is_refused_by_run_and_by_assign(tmp_path):
    survey, tiles = small_survey(), tmp_path / "tiles"
    survey.wide["id"] = np.arange(1000)
    config = survey.write(tmp_path, **SMALL, wide={"id": "id"})
    results = phenoz.run(config)
    tiles.mkdir()
    pq.write_table(pa.table(survey.wide), tiles / "a.parquet")
    pyarrow.csv.write_csv(pa.table(survey.wide), tiles / "a.csv")
    message = r"a\.csv and on row \d+ of .*a\.parquet \(1,000 repeats"
    with pytest.raises(InputError, match=message):
        phenoz.assign(results, tiles, output=tmp_path / "copy")
    config["wide"]["path"] = str(tiles)
    with pytest.raises(InputError, match=message):
        phenoz.run(config)
