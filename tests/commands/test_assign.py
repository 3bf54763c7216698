from itertools import permutations

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal, assert_equal
from small_runs import SMALL, small_survey
from surveys import Survey, assignments, rows_of

import phenoz
from phenoz.pipeline.reader import SurveyReader


@pytest.mark.parametrize("tomography", [{"count": 3}, {"column": "zp", "edges": [-1, 0.6, 9]}])
def test_copies_of_any_length_get_the_frozen_bins(tmp_path, tomography):
    survey = Survey()
    results = phenoz.run(survey.write(tmp_path, tomography=tomography))
    original = assignments(results.folder)
    for length in (10, 11, 9):
        copy = {
            name.replace("flux", "f"): v for name, v in rows_of(survey.wide, slice(length)).items()
        }
        pq.write_table(pa.table(copy), tmp_path / "copy.parquet")
        settings = {"flux": "f_{band}", "flux_err": "f_err_{band}", "bands": list("zgir")}
        content = phenoz.assign(
            results.folder, tmp_path / "copy.parquet", output=tmp_path / "more", settings=settings
        )
        assigned = assignments(tmp_path / "more")
        for name in ("row", "wide_cell", "bin"):
            assert_array_equal(assigned[name], original[name][:length])
        assert sum(entry["n_galaxies"] for entry in content["bins"]) == length


def test_other_units_and_the_runs_own_folder_are_refused(tmp_path):
    survey = Survey()
    results = phenoz.run(survey.write(tmp_path))
    with pytest.raises(phenoz.InputError, match="a run's own assignments"):
        phenoz.assign(results.folder, tmp_path / "wide.parquet", output=results.folder)
    other = {name: values * np.float64(1000) for name, values in survey.wide.items()}
    pq.write_table(pa.table(other), tmp_path / "other.parquet")
    with pytest.raises(phenoz.InputError, match="flux units differ"):
        phenoz.assign(results.folder, tmp_path / "other.parquet", output=tmp_path / "more")


def test_an_interrupted_job_keeps_its_finished_chunks(tmp_path, monkeypatch):
    results, starts = phenoz.run(small_survey().write(tmp_path, **SMALL)), []

    def read(reader, chunk, original=SurveyReader.read_and_tally):
        if len(chunk) == 250:
            starts.append(chunk.start)
            if starts == [0, 250, 500, 750]:
                raise KeyboardInterrupt
        return original(reader, chunk)

    monkeypatch.setattr(SurveyReader, "read_and_tally", read)
    monkeypatch.chdir(tmp_path)
    options = {"output": "more", "compute": {"workers": 1, "chunk_rows": 250}}
    with pytest.raises(KeyboardInterrupt):
        phenoz.assign("out", "wide.parquet", **options)
    content = phenoz.assign("out", "wide.parquet", **options)
    assert sorted(starts) == [0, 250, 500, 750, 750]
    assert_equal(assignments(tmp_path / "more"), assignments(results.folder))
    assert (content["run"], content["config"]["wide"]["path"]) == ("out", "wide.parquet")
    assert not list(tmp_path.glob("more/.phenoz/**/*.parquet"))


def test_swapped_bands_are_refused(tmp_path):
    survey = Survey(n_wide=3000, n_deep=400)
    results = phenoz.run(survey.write(tmp_path, uncertainty={"realizations": 0}, report=False))
    other = Survey(n_wide=500, n_deep=1, seed=1).wide
    pq.write_table(pa.table(other), tmp_path / "other.parquet")

    def assign(order, **settings):
        settings["flux"] = [f"flux_{band}" for band in order]
        settings["flux_err"] = [f"flux_err_{band}" for band in order]
        path, output = tmp_path / "other.parquet", tmp_path / "more"
        return phenoz.assign(results.folder, path, output=output, settings=settings)

    for order in list(permutations("griz"))[1:]:
        with pytest.raises(phenoz.InputError, match=r"swapped|other parts of the wide map"):
            assign(order)
    with pytest.raises(phenoz.InputError, match="bands i and z seem to be swapped"):
        assign("grzi")
    assert not (tmp_path / "more/assignments").exists()
    assert assign("griz")["rows"]["wide"]["used"] == 500
    assert assign("grzi", check_photometry=False)["rows"]["wide"]["used"] == 500
