import csv

import numpy as np
from small_runs import SMALL, small_survey

import phenoz


def test_a_spreadsheet_finds_no_formula_in_the_list(tmp_path):
    survey, fields = small_survey(), ["=1+1", "+A1", "-A1", "@SUM(A1)", "-30", "E-1"]
    survey.deep["field"] = np.resize(fields, 400)
    survey.deep["z"][::5] = np.nan
    deep = {"field": "field", "area_deg2": dict.fromkeys(fields, 1.0)}
    found = phenoz.targets(survey.write(tmp_path, **SMALL, deep=deep), output=tmp_path / "t.csv")
    rows = csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    assert {row["field"] for row in rows} == {"'=1+1", "'+A1", "'-A1", "'@SUM(A1)", "-30", "E-1"}
    assert set(found.table["field"].to_pylist()) == set(fields)
