import tempfile
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from catalog.catalog_files import open_catalog, open_table, read_table
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from phenoz.catalog import Chunk
from phenoz.catalog.formats import text
from phenoz.errors import InputError

HEADER = "id,mag,err\n"
ROWS = "9007199254740993,22.5,0.012\n2,-99,1.5e-2\n3,24.125,0.25\n"
CLEAN = HEADER + ROWS
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
SPACES = CLEAN.replace(",", " ")
VARIANTS = {
    "clean": CLEAN,
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no_final_newline": CLEAN.rstrip(),
    "upper_case": CLEAN.upper(),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "padded": CLEAN.replace(",", ", "),
    "trailing_separator": CLEAN.replace("\n", ",\n"),
    "decimal_commas": SEMICOLONS,
    "tabs_and_decimal_commas": SEMICOLONS.replace(";", "\t"),
    "spaces_and_decimal_commas": SEMICOLONS.replace(";", " "),
    "quoted_decimal_commas": '"' + SEMICOLONS.replace(";", '","').replace("\n", '"\n"')[:-1],
    "separator_line": "sep=;\n" + SEMICOLONS,
    "empty_rows": "\n" + CLEAN.replace("\n", "\n,,\n\n"),
    "title": "Galaxies of 2024, final\n\n" + CLEAN,
    "title_with_as_many_commas": "Galaxies, of May, final\n" + SEMICOLONS.replace("-99", "-99,0"),
    "padded_title": "Exported,2024,\n,,\n" + CLEAN,
    "title_of_three_words": "My best galaxies\n" + SPACES,
    "comments": "# made by me\n" + CLEAN.replace("\n2,", "\n# 7,7,7\n2,"),
    "commented_header": "#" + CLEAN,
    "commented_header_below_prose": "# made by me\n# " + SPACES,
    "commented_tabs": "#\t" + CLEAN.replace(",", "\t"),
    "aligned": "  " + CLEAN.replace(",", " \t  ").replace("\n", "  \n  "),
    "ruled": SPACES.replace("err\n", "err\n--- --- ---\n"),
    "sextractor": "# 1 ID Running number\n# 2 MAG [mag]\n# 3 ERR [mag]\n" + ROWS.replace(",", " "),
    "sextractor_from_zero": "# 0 id\n# 1 mag\n# 2 err its error\n" + ROWS.replace(",", " "),
    "numbered_remarks": "# 1 night of data\n# 2 filters\n# " + SPACES,
    "tabs_and_spaces": CLEAN.replace(",", "\t", 1)
    .replace("3,", "3\t")
    .replace("\n2,", "\n2\t")
    .replace(",", " "),
    "boxed": "+---+---+---+\n"
    + "".join(f"| {r.replace(',', ' | ')} |\n" for r in CLEAN.split())
    + "+---+---+---+\n",
    "repeated_header": CLEAN.replace("\n3,", "\n" + HEADER + "3,"),
    "joined_with_marks": "\ufeff" + CLEAN.replace("\n3,", "\n\ufeff" + HEADER + "3,"),
    "repeated_commented_header": "# " + SPACES.replace("\n3 ", "\n# id mag err\n3 "),
    "row_of_units": HEADER + ",mag,mag\n" + ROWS,
    "rows_of_types_and_units": HEADER + "long,float,float\n-,[mag],[mag]\n" + ROWS,
    "no_break_spaces": SPACES.replace(" ", "\N{NO-BREAK SPACE}"),
    "typeset_numbers": CLEAN.replace("-99", "\N{MINUS SIGN}99").replace("1.5e", "+1.5D"),
}


def save(folder, content):
    path = folder / "table.txt"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def assert_clean(columns):
    assert columns["id"].tolist() == [9007199254740993, 2, 3]
    assert columns["mag"].tolist() == [22.5, -99, 24.125]
    assert columns["err"].tolist() == [0.012, 0.015, 0.25]


@pytest.mark.parametrize("variant", VARIANTS)
def test_variant_reads_as_the_clean_file(tmp_path, variant):
    assert_clean(read_table(save(tmp_path, VARIANTS[variant]), ["id", "mag", "err"]))


@pytest.mark.parametrize("header", ["", "\ufeff", "a,b,c\n", "a,b\n", "# a,b\n", "Title\n"])
def test_columns_replace_an_absent_or_wrong_header(tmp_path, header):
    assert_clean(read_table(save(tmp_path, header + ROWS), columns=["id", "mag", "err"]))


@pytest.mark.parametrize("separator", ["\t", ",", ";", "|"])
@pytest.mark.parametrize("name", ["spec source", "source", "the spec source"])
@pytest.mark.parametrize("value", ["COSMOS 12", "10 00 28.6 +02 12", "VVDS"])
def test_spaces_in_names_or_cells_do_not_split_them(tmp_path, separator, name, value):
    rows = [("id", name, "z_flag", "z"), ("1", value, "4", "0.5"), ("2", value, "3", "0.75")]
    columns = read_table(save(tmp_path, "\n".join(map(separator.join, rows))))
    assert tuple(columns) == rows[0]
    assert columns[name].tolist() == [value, value]
    assert columns["z"].tolist() == [0.5, 0.75]


def test_no_break_space_in_a_name_or_cell_is_a_space(tmp_path):
    table = open_table(save(tmp_path, "spec\xa0source\tz\nCOSMOS\xa012\t0.5\n"))
    assert table.read_all({"field": "spec source"})[1] == {"field": "COSMOS 12"}
    with pytest.raises(InputError, match='Did you mean "spec source"'):
        table.read_all({"field": "spec sourse"})


def test_eazy_catalogue_takes_its_first_header(tmp_path):
    content = "# id mag err\n# id F10 E10\n" + ROWS.replace(",", " ")
    assert_clean(read_table(save(tmp_path, content)))


def test_a_name_with_its_unit_is_suggested_before_another_band(tmp_path):
    with pytest.raises(InputError, match=r'Did you mean "flux_g \[uJy\]"'):
        open_table(save(tmp_path, "flux_g [uJy],flux_r\n1,2\n")).require("flux_g")


def test_bpz_columns_file_names_a_table_without_a_header(tmp_path):
    names, path = tmp_path / "t.columns", save(tmp_path, ROWS.replace(",", " "))
    names.write_text("# Filter columns AB/Vega\nM_0 2\ni_subaru 2, 3 AB 0.01 0.0\n")
    columns = read_table(path, columns=names)
    assert list(columns) == ["col1", "i_subaru", "i_subaru_err"]
    assert columns["i_subaru_err"].tolist() == [0.012, 0.015, 0.25]
    table = open_table(path, columns=names)
    before = table.fingerprint()
    names.write_text("i_subaru 3,2\n")
    assert table.fingerprint() != before


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("i 2,3 Vega 0 0", "not in plain AB"),
        ("i 2,3 AB 0 0.05", "not in plain AB"),
        ("i 3,4 AB 0 0", '3 values in a row, which "i 3,4'),
        ("id mag err", "does not fit"),
    ],
)
def test_bpz_columns_that_would_be_misread_are_refused(tmp_path, line, message):
    (tmp_path / "t.columns").write_text(line)
    with pytest.raises(InputError, match=message):
        open_table(save(tmp_path, ROWS), columns=tmp_path / "t.columns")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n\n", "has no rows"),
        (HEADER, "has no rows"),
        (ROWS, "no header"),
        ("# id mag\n" + ROWS.replace(",", " "), "3 values in a row, but its header names 2"),
        (CLEAN + "4,23.", "2 values instead of 3 in data row 4"),
        (CLEAN.replace(",-99,", ",-99,7,"), "4 values instead of 3 in data row 2"),
        (CLEAN.replace("0.25", '"0.\n25"'), "quote"),
        (CLEAN + "Total,46.6,0.3", 'labelled "Total"'),
        ("id,mag,mag\n" + ROWS, "more than once"),
        ("# " + SPACES + "# id err mag\n4 0.1 22\n", "a second header"),
        ("version https://git-lfs.github.com/spec/v1\nsize 12\n", "git lfs pull"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        (SPACES.replace("-99", "   "), "2 values instead of 3 in data row 2.*cells are blank"),
        pytest.param("1" * (3 << 20), "longer than the limit", id="long"),
        pytest.param(HEADER + "1" * (2 << 20) + "\n" + ROWS, "longer than", id="long_row"),
    ],
)
def test_refusal_names_the_cause(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_table(save(tmp_path, content))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1\t1,234\t5\n2\t22,500\t5\n", '"1,234", whose decimal mark is ambiguous'),
        ("1\t1.5\t0.5\n2\t2,5\t0.5\n", '"2,5", whose decimal mark is ambiguous'),
        ("1\t1,5\t0,5\n2\t2.500\t0,5\n", "decimal mark is ambiguous"),
        ("1\t1.5\t0.5\n2\t<2.5\t0.5\n", 'holds "<2.5"'),
    ],
)
def test_doubtful_number_is_never_guessed(tmp_path, rows, message):
    with pytest.raises(InputError, match=message):
        open_catalog(save(tmp_path, "id\tf_g\te_g\n" + rows), bands=["g"])


@given(
    st.lists(st.tuples(st.integers(0, 2**63 - 1), st.floats(0, 1), st.floats()), min_size=1),
    st.sampled_from([(",", "."), (";", ","), ("\t", "."), (" | ", "."), ("  ", ".")]),
    st.sampled_from(["\n", "\r\n", "\r", "\n\n"]),
    st.sampled_from(["", "\ufeff", "# ", "Galaxies of 2024\n", "# made by me\n"]),
    st.integers(1, 9),
)
def test_any_table_comes_back_from_any_spreadsheet(records, marks, newline, opening, chunk_rows):
    lines = [marks[0].join(map(str, row)) for row in [("id", "z", "x"), *records]]
    content = opening + newline.join(lines).replace(".", marks[1])
    with tempfile.TemporaryDirectory() as folder, mock.patch.object(text, "BLOCK_BYTES", 256):
        table = open_table(save(Path(folder), content))
        parts = [table.read(chunk, ["id", "z", "x"]) for chunk in table.chunks(chunk_rows)]
    for name, expected in zip(["id", "z", "x"], zip(*records, strict=True), strict=True):
        assert_array_equal(np.concatenate([part[name] for part in parts]), expected)


def test_absent_values_and_sparse_first_rows(tmp_path):
    content = "name,a,b\nfirst,,\n#N/A,NULL,1\nNA,--,2\nlast,0.5,#DIV/0!\nx,1,3\n"
    columns = read_table(save(tmp_path, content))
    assert columns["name"].tolist() == ["first", "#N/A", "NA", "last", "x"]
    assert_array_equal(columns["a"], [np.nan, np.nan, np.nan, 0.5, 1])
    assert_array_equal(columns["b"], [np.nan, 1, 2, np.nan, 3])


@pytest.mark.parametrize("ids", [["007", "12"], [2**64 - 1, 1], [str(2**70), "1"], ["1d2", "3e4"]])
def test_identifiers_survive(tmp_path, ids):
    content = "id,f_g,e_g\n" + "".join(f"{name},100,1\n" for name in ids)
    assert open_catalog(save(tmp_path, content), bands=["g"], id="id").read_all().id.tolist() == ids


def test_types_may_widen_late_in_a_file(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    content = "id,x\n" + "".join(f"{n},{n}\n" for n in range(100)) + "J1,0.5\n"
    columns = read_table(save(tmp_path, content))
    assert columns["id"].tolist() == [*map(str, range(100)), "J1"]
    assert columns["x"].tolist() == [*range(100), 0.5]


def test_chunk_parses_only_its_own_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 64)
    rows = [f"{n},{n}\n" for n in range(200)]
    rows[100] = "100\n"
    table = open_table(save(tmp_path, "a,b\n" + "".join(rows)))
    assert table.read(Chunk(150, 152), ["b"])["b"].tolist() == [150, 151]
    with pytest.raises(InputError, match="data row 101"):
        table.read(Chunk(90, 110), ["b"])


@pytest.mark.parametrize(
    "content",
    [
        "id z zerr note\n1    0.01 a b\n",
        "id  z     zerr  note\n1         0.01  a b\n2   0.7   0.02  c\n",
        "id  z     zerr  note\n" + "2   0.7   0.02  c\n" * 300 + "1         0.01  4 5\n",
        "# id    z  zerr  note\n   1       0.01   a b\n   2  0.7  0.02     c\n",
        "id  field   z    q\n1   X 12         4\n2   Y       0.7  3\n3   Hervé   0.7  3\n",
        "id  z    note\n--  ---  ----\n1        a b\n" + "2   0.7  c\n" * 300 + "1234 0.7 c\n",
    ],
    ids=["alone", "first", "late", "to_the_right", "text_first", "overflowing"],
)
def test_a_blank_cell_never_hides_behind_a_space(tmp_path, content):
    (tmp_path / "t").write_text(content, encoding="utf-8")
    with pytest.raises(InputError, match="a blank cell and a cell with a space"):
        read_table(tmp_path / "t")


@pytest.mark.parametrize(
    "content",
    [
        "id z note\n        1   0.5  a\n        2   0.7  b\n",
        "id z      note\n1     0.5 a\n2  0.7000 b\n",
        "id  z    note\n1   0.5  a\n2 0.7 b\n",
    ],
)
def test_padding_is_no_blank_cell(tmp_path, content):
    (tmp_path / "t").write_text(content)
    assert read_table(tmp_path / "t")["z"].tolist() == [0.5, 0.7]
