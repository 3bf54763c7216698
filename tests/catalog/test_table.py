import os
import pickle
import shlex
import tempfile
from pathlib import Path
from unittest import mock

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from catalog.catalog_files import WRITERS, galaxy_columns, open_table, read_table, write
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from phenoz.catalog import MISSING_INTEGER, Chunk
from phenoz.catalog.formats import columnar, text
from phenoz.errors import InputError

rows = st.tuples(
    st.integers(-(2**63) + 1, 2**63 - 1),
    st.floats(),
    st.from_regex(r"J[a-z0-9+,;]{0,5}( [a-z])?", fullmatch=True),
    st.booleans(),
)


@given(st.lists(rows, min_size=1, max_size=30), st.sampled_from(list(WRITERS)), st.randoms())
def test_any_rows_come_back_from_any_format_in_any_order(records, form, random):
    names = ["id", "x", "name", "good"]
    columns = {n: np.array(v) for n, v in zip(names, zip(*records, strict=True), strict=True)}
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(text, "BLOCK_BYTES", 512):
        table = pickle.loads(pickle.dumps(open_table(write(Path(folder), columns, form))))
        chunks = table.chunks(random.randint(1, 12))
        random.shuffle(chunks)
        assert table.n_rows == sum(map(len, chunks)) == len(records)
        for chunk in chunks:
            for name, values in table.read(chunk, names).items():
                assert values.dtype.isnative
                assert values.dtype.kind == columns[name].dtype.kind or name == "x"
                assert_array_equal(values, columns[name][chunk.start : chunk.stop])


@pytest.mark.parametrize("form", WRITERS)
@pytest.mark.parametrize("share", [0.01, 0.3, 0.6])
def test_truncated_file_is_refused(tmp_path, form, share):
    path = write(tmp_path, galaxy_columns(300), form)
    content, cut = path.read_bytes(), int(share * path.stat().st_size)
    if form in ("csv", "ecsv", "whitespace"):
        cut = content.find(b"\n", cut) + 25  # inside a row's second value
    path.write_bytes(content[:cut])
    # A short first row cannot be told from a header with too many names.
    key = r"wide\.columns" if (form, share) == ("ecsv", 0.01) else "wide"
    with pytest.raises(InputError, match=key + r": .*catalogue\.dat .*(truncated|no rows|values)"):
        read_table(path)


@pytest.mark.parametrize(
    "form", ["parquet", "feather", "fits", "hdf5_flat", "hdf5_records", "npy", "votable"]
)
def test_vector_columns(tmp_path, form):
    vector = np.arange(30.0).reshape(10, 3)
    columns = read_table(write(tmp_path, {"vector": vector, "single": vector[:, :1]}, form))
    assert_array_equal(columns["vector"], vector)
    assert_array_equal(columns["single"], vector[:, 0], strict=True)


def test_parquet_nulls_and_types(tmp_path):
    arrays = {
        "long": pa.array([2**60 + 1, None]),
        "short": pa.array([None, 3]),
        "field": pa.array(["a", None]).dictionary_encode(),
        "vector": pa.array([None, [1.0, None]]),
        "nested": pa.array([{"a": 1}, {"a": 2}]),
    }
    pq.write_table(pa.table(arrays), tmp_path / "t")
    columns = read_table(tmp_path / "t", ["long", "short", "field", "vector"])
    assert columns["long"].tolist() == [2**60 + 1, MISSING_INTEGER]
    assert columns["field"].tolist() == ["a", ""]
    assert_array_equal(columns["short"], [np.nan, 3])
    assert_array_equal(columns["vector"], [[np.nan, np.nan], [1, np.nan]])
    with pytest.raises(InputError, match="neither numbers nor text"):
        open_table(tmp_path / "t").require("nested")


def test_huge_row_group_is_decoded_once(tmp_path):
    pq.write_table(pa.table({"n": np.arange(300_000)}), tmp_path / "t")
    table = open_table(tmp_path / "t")
    with mock.patch.object(columnar, "_GroupCursor", wraps=columnar._GroupCursor) as started:
        for chunk in table.chunks(7_000)[::2]:
            assert_array_equal(table.read(chunk, ["n"])["n"], np.arange(chunk.start, chunk.stop))
    assert started.call_count == 1


def test_fits_extensions_scaling_and_unsigned_integers(tmp_path):
    unsigned = np.array([2**64 - 1, 5], np.uint64)
    binary = fits.BinTableHDU.from_columns(
        [fits.Column("id", "K", bzero=2**63, array=unsigned), fits.Column("x", "I", array=[2, 4])],
        name="BINARY",
    )
    spelt_out = fits.TableHDU.from_columns(
        [fits.Column("n", "I19", array=[2**60 + 1, 2]), fits.Column("x", "D12.4", array=[0.5, 8])]
    )
    path = tmp_path / "t"
    fits.HDUList([fits.PrimaryHDU(), binary, spelt_out]).writeto(path)
    fits.setval(path, "TSCAL2", value=0.25, ext=1)
    with pytest.raises(InputError, match=r"^wide\.group: .*several tables.*1 BINARY, 2"):
        open_table(path)
    for group, number in (("binary", 1), (2, 2)):
        expected = fits.getdata(path, number)
        for name, values in read_table(path, group=group).items():
            assert values.tolist() == expected[name].tolist()


def test_hdf5_groups_index_and_links(tmp_path):
    with h5py.File(tmp_path / "linked.h5", "w") as file:
        file["inner/x"], file["inner/y"], file["inner/short"] = np.arange(9), np.ones(9), [1]
    with h5py.File(tmp_path / "master.h5", "w") as file:
        file["catalog/unsheared"] = h5py.ExternalLink("linked.h5", "inner")
        file["index/select"], file["index/beyond"] = [7, 1, 4], [9]
    path = tmp_path / "master.h5"
    with pytest.raises(
        InputError, match=r"^wide\.group: .*several tables.*catalog/unsheared, index"
    ):
        open_table(path)
    with pytest.raises(InputError, match='Did you mean "catalog/unsheared"'):
        open_table(path, group="catalog/unshered")
    with pytest.raises(InputError, match="belong together"):
        open_table(path, group="catalog", index="index/beyond")

    table = open_table(path, group="catalog/unsheared", index="index/select", select="x > 1")
    _, columns, counts = table.read_all({"twice": "2 * x"})
    assert columns["twice"].tolist() == [8, 14]
    assert counts.dropped == {"not_selected": 7}
    with pytest.raises(InputError, match="1 rows where the others have 9"):
        table.require("short")
    before = table.fingerprint()
    with h5py.File(tmp_path / "linked.h5", "a") as file:
        file["inner/x"][0] = 5
    assert table.fingerprint() != before


@pytest.mark.parametrize("form", ["fixed", "table"])
@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_frames_as_pandas_writes_them(tmp_path, form):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("tables")
    numbers = {"id": [2**62 + 1, 5], "a": [0.5, np.nan], "b": [1.5, 2.5], "good": [True, False]}
    words = {name: ["x", "yé"] for name in "stuvwx"}
    pandas.DataFrame(numbers | words).to_hdf(tmp_path / "t", key="frame", format=form)
    for name, values in read_table(tmp_path / "t", list(numbers)).items():
        assert_array_equal(values, numbers[name])
    if form == "table":
        assert read_table(tmp_path / "t", ["s"])["s"].tolist() == words["s"]
    else:
        with pytest.raises(InputError, match=r'"s" that holds pickled'):
            read_table(tmp_path / "t", ["s"])


@pytest.mark.filterwarnings("ignore:serializing objects with pickle")
def test_the_codes_of_pandas_categories_are_not_taken_for_values(tmp_path):
    pandas, _ = pytest.importorskip("pandas"), pytest.importorskip("tables")
    frame = pandas.DataFrame({"quality": pandas.Categorical([3, 4])})
    frame.to_hdf(tmp_path / "t", key="frame", format="table")
    with pytest.raises(InputError, match="categories"):
        read_table(tmp_path / "t", ["quality"])


def test_hdf5_bit_fields_as_pandas_stores_booleans(tmp_path):
    with h5py.File(tmp_path / "t", "w") as file:
        space, bits = h5py.h5s.create_simple((3,)), h5py.h5t.STD_B8BE
        dataset = h5py.h5d.create(file.id, b"good", bits, space)
        dataset.write(space, space, np.uint8([1, 0, 1]), mtype=bits)
    assert open_table(tmp_path / "t").read(Chunk(1, 3), ["good"])["good"].tolist() == [0, 1]


def test_pickle_is_refused_with_the_line_that_converts_it(tmp_path):
    (tmp_path / "t.fits").write_bytes(pickle.dumps({"a": [1]}))
    with pytest.raises(InputError, match=r"is a pickle.*read_pickle.*to_parquet"):
        open_table(tmp_path / "t.fits")


def test_the_converting_line_keeps_a_file_name_as_text(tmp_path):
    path = tmp_path / """it's "my" $HOME.pkl"""
    path.write_bytes(pickle.dumps({"a": [1]}))
    with pytest.raises(InputError) as raised:
        open_table(path)
    words = shlex.split(str(raised.value).partition("convert it: ")[2])
    assert words[3:] == [str(path), str(tmp_path / """it's "my" $HOME_table.parquet""")]


def test_folder_and_glob_of_mixed_files_in_natural_order(tmp_path):
    write(tmp_path, {"N": [3, 4]}, "fits", "part10")
    write(tmp_path, {"n": [0, 1, 2]}, "parquet", "part2")
    write(tmp_path, {"n": np.zeros(0)}, "parquet", "part3")
    for companion in ("README", "_SUCCESS", ".DS_Store", "part2.md5"):
        (tmp_path / companion).write_text("notes")
    for path in (tmp_path, tmp_path / "part*"):
        assert open_table(path).read(Chunk(1, 4), ["n"])["n"].tolist() == [1, 2, 3]
    with pytest.raises(InputError, match=r'wide\.path: no file .*Did you mean "part10"'):
        open_table(tmp_path / "prt10")


def test_hats_rows_are_read_once_without_margin_or_thumbnail(tmp_path):
    for name, kind in {"main": "object", "main_5arcs": "margin"}.items():
        write(tmp_path, {"n": [1, 2]}, name=f"{name}/dataset/Norder=1/Dir=0/Npix=4.parquet")
        write(tmp_path, {"n": [1]}, name=f"{name}/dataset/data_thumbnail.parquet")
        (tmp_path / name / "hats.properties").write_text(f"dataproduct_type={kind}\n")
        (tmp_path / name / "partition_info.csv").write_text("Norder,Npix\n1,4\n")
    for path in ("", "main*", "main", "main/dataset", "main/**/*.parquet"):
        assert read_table(tmp_path / path)["n"].tolist() == [1, 2]
    write(tmp_path, {"n": [9]}, name="other.parquet")
    (tmp_path / "collection.properties").write_text("hats_primary_table_url=main\n")
    assert open_table(tmp_path).n_rows == 2


def test_identifiers_of_different_types_are_joined_exactly_or_refused(tmp_path):
    write(tmp_path, {"id": [2**60 + 1]}, name="a")
    write(tmp_path, {"id": np.array([2**64 - 1], np.uint64)}, name="b")
    assert read_table(tmp_path)["id"].tolist() == [2**60 + 1, 2**64 - 1]
    write(tmp_path, {"id": [1.0]}, name="b")
    with pytest.raises(InputError, match="would round"):
        read_table(tmp_path)


def test_letter_case_is_free_unless_it_is_ambiguous(tmp_path):
    table = open_table(write(tmp_path, {"Flux": [1], "FLUX": [2], "Id": [3]}))
    assert table.read(Chunk(0, 1), ["FLUX", "ID"]) == {"FLUX": 2, "ID": 3}
    with pytest.raises(InputError, match="Flux and FLUX"):
        table.require("flux")


def test_changed_file_is_noticed(tmp_path):
    path = write(tmp_path, {"a": [1.0], "b": [2.0]}, "csv")
    table, status = open_table(path), path.stat()
    before = table.fingerprint()
    assert open_table(path).fingerprint() == before
    write(tmp_path, {"a": [3.0], "b": [2.0]}, "csv")
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert table.fingerprint() != before
    write(tmp_path, {"a": [30.0], "b": [2.0]}, "csv")
    with pytest.raises(InputError, match="changed while it was being read"):
        table.read(Chunk(0, 1), ["a"])


@pytest.mark.parametrize("columns", [None, ["x"], "absent.columns"])
def test_unnamed_columns_are_blamed_on_that_setting(tmp_path, columns):
    path = tmp_path / "bare.txt"
    path.write_text("1 2\n3 4\n")
    with pytest.raises(InputError) as caught:
        open_table(path, columns=columns)
    (problem,) = caught.value.problems
    assert problem.key == "wide.columns"
    assert problem.message.startswith(f"{path} ")
