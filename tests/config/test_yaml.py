"""A configuration as people type it gives the clean settings, or a message with the cause."""

from collections import Counter

import pytest

from phenoz import InputError
from phenoz.config.loading import load_config, parse_changes

CLEAN = """\
seed: 10
wide:
  path: wide.csv
  bands: [g, r]
  mag: "{band}_mag"
  mag_err: err_{band}
  select: flags == 0
deep: {path: deep.csv, bands: [u, g], mag: m, mag_err: e, redshift: z, area_deg2: 0.5}
injections:
  path: injections.csv
uncertainty:
  realizations: 100000000
"""


def load(folder, text, encoding="utf-8"):
    (folder / "config.yaml").write_bytes(text.encode(encoding))
    return load_config(folder / "config.yaml")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        *[
            ("100000000", number)
            for number in ("1e8", "1.0e8", ".1E+9", "100_000_000", '"100000000"')
        ],
        ("seed: 10", "---\nseed: 010  # not octal"),
        ("\n", " \r\n"),
        ("injections:", "tomography:\n  # count: 3\ninjections:"),
        ("  realizations", "  zero_points:\n    # reference: X3\n  realizations"),
    ],
)
def test_variant_gives_the_clean_settings(tmp_path, old, new):
    assert load(tmp_path, CLEAN.replace(old, new)) == load(tmp_path, CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_byte_order_marks(tmp_path, encoding):
    assert load(tmp_path, CLEAN, encoding) == load(tmp_path, CLEAN)


def test_an_empty_selection_is_none_and_is_not_inherited(tmp_path):
    config = load(tmp_path, CLEAN.replace("injections.csv", "injections.csv\n  select:"))
    assert (config.wide.select, config.injections.select) == ("flags == 0", None)


def test_the_columns_file_is_beside_the_configuration_and_softening_is_inherited(tmp_path):
    keys = "  columns: wide.columns\n  softening: {g: 1e-10, r: 2e-10}\n  select"
    config = load(tmp_path, CLEAN.replace("  select", keys))
    assert config.wide.columns == str(tmp_path / "wide.columns")
    assert config.injections.softening == {"g": 1e-10, "r": 2e-10}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"{band}_mag"', "{band}_mag", 'line 5:\n.*\nPut the value in quotes: mag: "{band}_mag"$'),
        ('"{band}_mag"', "{band}", 'quotes: mag: "{band}"$'),
        ("mag: m,", "mag: m_{band},", "each column pattern in quotes"),
        ("flags == 0", "! flags", 'quotes: select: "! flags"$'),
        ("wide.csv", "*.csv  # all", r'quotes: path: "\*.csv"$'),
        ("  select", "\tselect", "line 7:\n.*\nUse plain spaces"),
        ("seed: ", "seed:\N{NO-BREAK SPACE}", "no-break spaces"),
        ("seed: 10", "seed: 10\nreport = false", "expected ':', in line 2"),
        ("seed: 10", "tomography: {count:3}", '"count:3" is in braces'),
        ("seed: 10", "calibration: {smoothing: yes}", "smoothing takes a number, not true"),
        ("seed: 10", "seed: 1:30", "^seed: .*'1:30'"),
        ("[g, r]", "g, r", r"^wide.bands: Input should be a list, as in \[a, b\], not 'g, r'$"),
        ("[g, r]", "[g, 3.6]", "not 3.6. If it is a name, put it in quotes"),
        ("  path: inj", "  - path: inj", "^injections: .* without dashes"),
        ("100000000\n", "[1,", "line 12"),
        ("100000000\n", "[1,\n", "line 13"),
    ],
)
def test_refusal_names_the_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, CLEAN.replace(old, new))


def test_another_encoding_is_refused(tmp_path):
    with pytest.raises(InputError, match="Save it as UTF-8"):
        load(tmp_path, "# côté\n" + CLEAN, "latin-1")


def test_changes_on_the_command_line():
    changes = parse_changes(["flux={BAND}_flux", "zero_point=3e1", "weight="])
    assert changes == {"flux": "{BAND}_flux", "zero_point": 30, "weight": None}


@pytest.mark.parametrize(
    ("changes", "keys"),
    [
        (
            {"seed: 10": "sed: 1\nreport: 7", "0.5}": "-1, di: x}"},
            [None, "report", "deep", "deep.area_deg2"],
        ),
        ({"  bands": "  band"}, ["wide"]),
        ({"wide:": "wid:"}, [None]),
        ({"  mag_err: err_{band}\n": ""}, ["wide"]),
        ({"flags == 0": "[1]"}, ["wide.select"]),
        (
            {"flags == 0": "[1]", "s.csv": "s.csv\n  select: [1]"},
            ["wide.select", "injections.select"],
        ),
        ({"[g, r]": "EDIT_ME", "deep.csv": "EDIT_ME"}, ["wide.bands", "deep.path"]),
        ({"0.5}": "{X3: EDIT_ME}, field: f}"}, ["deep.area_deg2.X3"]),
        ({"seed: 10": "seed: yes\n7: 1\nstr: 2"}, ["seed", None, None]),
    ],
)
def test_each_fault_is_listed_once_under_its_key(tmp_path, changes, keys):
    text = CLEAN
    for old, new in changes.items():
        text = text.replace(old, new)
    with pytest.raises(InputError) as caught:
        load(tmp_path, text)
    assert Counter(problem.key for problem in caught.value.problems) == Counter(keys)
