"""The forms in which astronomy's archives, journals and pipelines hand tables out."""

import gzip
import io
import lzma

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from astropy.io import ascii, fits, votable
from astropy.table import MaskedColumn
from astropy.table import Table as AstropyTable
from catalog.catalog_files import open_table, read_table, write
from numpy.testing import assert_array_equal

from phenoz.catalog import Chunk
from phenoz.catalog.formats import columnar, text, whole
from phenoz.errors import InputError

RULE = "-" * 80 + "\n"
DESCRIPTION = f"""\
Byte-by-byte Description of file: table1.dat
{RULE}   Bytes Format Units   Label   Explanations
{RULE}   1-  4  A4    ---     Name    Designation
   5- 10  F6.2  uJy     Flux    ?=-99 Flux density
  12- 16  F5.2  ---     z       *[0/6]?=9.99 Redshift
      17  I1    ---     q_z     ? Quality
{RULE}"""
CDS_ROWS = "#1 a-99.00  0.504\n0012123.45  9.99\n"


def galaxies():
    return AstropyTable(
        {
            "id": [2**62 + 1, 2, 3],
            "field": ["COSMOS 12", "X3", "C3"],
            "angle": MaskedColumn([0.5, 1.25, 2.0], unit="rad"),
            "flux": MaskedColumn([1.5, 7.0, -2.5], mask=[False, True, False], unit="uJy"),
            "flag": MaskedColumn([4, 3, 1], mask=[False, False, True]),
        }
    )


def saved(folder, content, name="table"):
    (folder / name).write_text(content)
    return folder / name


@pytest.mark.parametrize("compress", [bytes, lzma.compress])
@pytest.mark.parametrize(
    ("form", "options"),
    [
        ("votable", {}),
        ("votable", {"tabledata_format": "binary2"}),
        ("ascii.ipac", {}),
        ("ascii.mrt", {}),
        ("ascii.fixed_width", {"header_rows": ["name", "unit"]}),
        ("ascii.fixed_width_two_line", {"header_rows": ["name", "unit"]}),
        ("ascii.rst", {"header_rows": ["name", "unit"]}),
    ],
)
def test_values_units_and_nulls_survive(tmp_path, form, options, compress):
    path = tmp_path / "table"
    galaxies().write(path, format=form, **options)
    path.write_bytes(compress(path.read_bytes()))
    table, columns = open_table(path), read_table(path)
    assert [table.units(name) for name in table.columns] == [
        {None},
        {None},
        {"rad"},
        {"uJy"},
        {None},
    ]
    assert columns["id"].tolist() == [2**62 + 1, 2, 3]
    assert columns["field"].tolist() == ["COSMOS 12", "X3", "C3"]
    assert_array_equal(columns["flux"], [1.5, np.nan, -2.5])
    assert_array_equal(columns["flag"], [4, 3, np.nan])


@pytest.mark.parametrize("form", ["ascii.ipac", "ascii.mrt", "ascii.fixed_width_two_line"])
def test_fixed_widths_are_streamed_and_a_cut_row_is_refused(tmp_path, monkeypatch, form):
    monkeypatch.setattr(text, "BLOCK_BYTES", 2048)
    path, n = tmp_path / "table", np.arange(1000)
    AstropyTable({"z": MaskedColumn(n / 4, mask=n == 900), "n": n}).write(path, format=form)
    assert_array_equal(open_table(path).read(Chunk(899, 902), ["z"])["z"], [224.75, np.nan, 225.25])
    path.write_text(path.read_text().rstrip()[:-2])
    with pytest.raises(InputError, match="truncated"):
        open_table(path)


def test_value_that_outgrows_its_column_is_not_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    path = saved(tmp_path, " n   z\n-- ---\n" + " 1 0.5\n" * 30 + "1000 2.5\n")
    assert [values[-1] for values in read_table(path).values()] == [1000, 2.5]


def test_ipac_with_keywords_and_its_own_nulls(tmp_path):
    header = (
        "\\fixlen = T\n\\ A remark\n|  id|     z|\n|char|double|\n|    |      |\n|   -|   -99|\n"
    )
    columns = read_table(saved(tmp_path, header + "   12  -99.0\n    -   0.25\n"))
    assert columns["id"].tolist() == ["12", ""]
    assert_array_equal(columns["z"], [np.nan, 0.25])


@pytest.mark.parametrize("name", ["joined.txt", "table1.dat", "table1.dat.00.gz"])
def test_cds_description_above_the_rows_or_in_a_readme(tmp_path, name):
    saved(tmp_path, DESCRIPTION, "ReadMe")
    content = (DESCRIPTION * (name == "joined.txt") + CDS_ROWS).encode()
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    columns = read_table(tmp_path)
    assert open_table(tmp_path).units("Flux") == {"uJy"}
    assert columns["Name"].tolist() == ["#1 a", "0012"]
    assert_array_equal(columns["Flux"], [np.nan, 123.45])
    assert_array_equal(columns["z"], [0.5, np.nan])
    assert_array_equal(columns["q_z"], [4, np.nan])


def test_readme_of_other_files_is_left_alone(tmp_path):
    saved(tmp_path, DESCRIPTION, "ReadMe")
    assert read_table(saved(tmp_path, "id,z\n1,0.5\n")) == {"id": 1, "z": 0.5}


def test_sextractor_vectors_and_units_are_as_astropy_reads_them(tmp_path):
    header = (
        "#   1 NUMBER       Running object number\n"
        "#   2 FLUX_APER    Flux vector within fixed circular aperture(s)   [count]\n"
        "#   4 ALPHA_J2000  Right ascension of barycenter (J2000)           [deg]\n"
        "#   5 FLUX_RADIUS  Fraction-of-light radii                         [pixel]\n"
    )
    path = saved(tmp_path, header + "1 2.5 3.5 150.1 1.5 2.5 4.0\n2 4.5 5.5 150.2 1.0 2.0 3.0\n")
    table, expected = open_table(path), ascii.read(path, format="sextractor")
    assert table.columns == expected.colnames
    for name, values in read_table(path).items():
        assert_array_equal(values, expected[name])
    assert [table.units(name) for name in ("FLUX_APER_1", "ALPHA_J2000")] == [{"count"}, {"deg"}]


@pytest.mark.parametrize("objects", ["LDAC_OBJECTS", "OBJECTS"])
def test_fits_ldac_gives_its_objects(tmp_path, objects):
    names = ["LDAC_IMHEAD", objects, "FIELDS"]
    tables = [fits.BinTableHDU(AstropyTable({"n": [n]}), name=name) for n, name in enumerate(names)]
    fits.HDUList([fits.PrimaryHDU(), *tables]).writeto(tmp_path / "t")
    assert read_table(tmp_path / "t") == {"n": 1}
    assert read_table(tmp_path / "t", group="fields") == {"n": 2}


def test_fits_bits_and_strings_that_end_at_a_nul(tmp_path):
    bits = np.random.default_rng(0).random((2, 11)) < 0.5
    columns = [
        fits.Column("flags", "11X", array=bits),
        fits.Column("good", "1X", array=np.array([[True], [False]])),
        fits.Column("field", "6A", array=["X3?old", "COSMOS"]),
    ]
    stream = io.BytesIO()
    fits.BinTableHDU.from_columns(columns).writeto(stream)
    (tmp_path / "t").write_bytes(stream.getvalue().replace(b"X3?old", b"X3\0old"))
    read = read_table(tmp_path / "t")
    assert_array_equal(read["flags"], bits, strict=True)
    assert read["good"].tolist() == [True, False]
    assert read["field"].tolist() == ["X3", "COSMOS"]


def test_votable_of_several_tables_needs_group(tmp_path):
    document = votable.from_table(galaxies(), table_id="first")
    second = votable.tree.TableElement.from_table(document, AstropyTable({"z": [0.5]}))
    document.resources[0].tables.append(second)
    document.to_xml(str(tmp_path / "t"))
    with pytest.raises(InputError, match=r"wide\.group: .*several tables.*1 first, 2"):
        open_table(tmp_path / "t")
    assert open_table(tmp_path / "t", group="first").n_rows == 3
    assert read_table(tmp_path / "t", group=2) == {"z": 0.5}


def test_votable_link_is_not_followed(tmp_path):
    link = write(tmp_path, {"z": [0.5]}, "fits").as_uri()
    content = (
        '<VOTABLE><RESOURCE><TABLE><FIELD name="z" datatype="double"/><DATA><FITS>'
        f'<STREAM href="{link}"/></FITS></DATA></TABLE></RESOURCE></VOTABLE>'
    )
    with pytest.raises(InputError, match="links are not followed"):
        open_table(saved(tmp_path, content))


@pytest.mark.parametrize(("form", "pack"), [("votable", gzip.compress), ("npz", bytes)])
def test_file_that_is_read_whole_has_a_limit(tmp_path, monkeypatch, form, pack):
    monkeypatch.setattr(whole, "MAX_WHOLE_BYTES", 2000)
    path = write(tmp_path, {"z": np.zeros(500)}, form)
    path.write_bytes(pack(path.read_bytes()))
    with pytest.raises(InputError, match="limit of 2,000 bytes"):
        open_table(path)


@pytest.mark.parametrize("form", ["npy", "npz"])
def test_numpy_objects_are_never_unpickled(tmp_path, form):
    with pytest.raises(InputError, match="pickled Python objects"):
        open_table(write(tmp_path, {"name": np.array(["a", None])}, form))


def test_numpy_array_without_names_is_refused(tmp_path):
    np.save(tmp_path / "t.npy", np.ones((3, 2)))
    with pytest.raises(InputError, match="without named columns"):
        open_table(tmp_path / "t.npy")


@pytest.mark.parametrize("copied_bytes", [0, 10**6])
def test_feather_units_nulls_and_categories(tmp_path, monkeypatch, copied_bytes):
    monkeypatch.setattr(columnar, "_COPIED_BYTES", copied_bytes)
    table = pa.table({"field": pa.array(["a", None]).dictionary_encode()})
    table = table.append_column(
        pa.field("n", pa.int8(), metadata={"unit": "deg"}), pa.array([None, 3], pa.int8())
    )
    pyarrow.feather.write_feather(table, tmp_path / "t", chunksize=1)
    assert open_table(tmp_path / "t").units("n") == {"deg"}
    assert read_table(tmp_path / "t")["field"].tolist() == ["a", ""]
    assert_array_equal(read_table(tmp_path / "t", ["n"])["n"], [np.nan, 3])


@pytest.mark.parametrize("save", [pd.DataFrame.to_parquet, pyarrow.feather.write_feather])
@pytest.mark.parametrize("ids", [range(100, 106, 2), [7, 3, 9]])
def test_pandas_index_is_a_column(tmp_path, save, ids):
    save(pd.DataFrame({"z": [0.1, 0.2, 0.3]}, pd.Index(ids, name="id")), tmp_path / "t")
    assert open_table(tmp_path / "t").read(Chunk(1, 3), ["id"])["id"].tolist() == list(ids[1:])


def test_hive_keys_below_the_path_are_columns(tmp_path):
    folder = tmp_path / "z=0.5"
    table = pa.table({"n": [0, 1, 2], "tract": [1, 20, None], "field": ["X 3", "7", "7"]})
    pq.write_to_dataset(table, folder, ["tract", "field"])
    for path in (folder, folder / "tract=*", folder / "**/*.parquet"):
        columns = read_table(path)
        assert list(columns) == ["n", "tract", "field"]
        assert_array_equal(columns["tract"], [1, 20, np.nan])
        assert columns["field"].tolist() == ["X 3", "7", "7"]
    assert open_table(folder, select="tract == 20").read_all({"n": "n"})[1] == {"n": 1}
