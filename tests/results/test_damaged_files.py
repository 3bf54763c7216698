import numpy as np
import pyarrow as pa
import pytest

from phenoz import InputError, Results
from phenoz.results.assignments import read_assignment_table, write_assignments, write_part
from phenoz.results.ensembles import read_ensemble


@pytest.mark.parametrize("content", [b"", bytes(4096), b"not an archive", b"PK\x03\x04 cut short"])
def test_a_damaged_ensemble_is_refused_by_name(tmp_path, content):
    (tmp_path / "ensemble.npz").write_bytes(content)
    with pytest.raises(InputError, match=r"ensemble\.npz is damaged"):
        read_ensemble(tmp_path / "ensemble.npz")


def test_a_newer_ensemble_is_refused(tmp_path):
    np.savez(tmp_path / "ensemble.npz", format_version=2)
    with pytest.raises(InputError, match="format version 2"):
        read_ensemble(tmp_path / "ensemble.npz")


@pytest.mark.parametrize(
    ("file", "part"),
    [
        ("source/nz.fits", "nz"),
        ("source/modes.npz", "modes"),
        ("source/photometric_ensemble.npz", "photometric_ensemble"),
        ("source/maps/wide_photometry.npz", "wide_photometry"),
        ("source/maps/wide_cells.parquet", "wide_cells"),
        ("lens/maps/deep_2.npz", "deep_maps"),
        ("lens/maps/cleaning_cells.parquet", "cleaning"),
        ("lens/regions.parquet", "regions"),
    ],
)
@pytest.mark.filterwarnings("ignore::astropy.utils.exceptions.AstropyWarning")
def test_a_part_that_is_cut_short_or_missing_is_named(release, file, part):
    path = release / file
    results = Results.open(release / file.partition("/")[0])
    path.write_bytes(path.read_bytes()[:1000])
    with pytest.raises(InputError, match=path.name):
        getattr(results, part)
    path.unlink()
    with pytest.raises(InputError, match=f"{path.name} is missing"):
        getattr(results, part)


def test_lost_assignments_are_counted(release):
    next((release / "source/assignments").iterdir()).unlink()
    with pytest.raises(InputError, match="holds 0 rows, and 600 were written"):
        Results.open(release / "source").assignments()


def test_assignments_take_their_cells_bins_and_keep_every_id(tmp_path):
    parts = [tmp_path / "part-0.parquet", tmp_path / "part-1.parquet"]
    for index, ids in enumerate([np.int32([5, 6]), np.uint64([2**63 + 1, 7])]):
        columns = {"row": [2 * index, 2 * index + 1], "id": ids}
        cells = {"wide_cell": [2 * index + 1, 2 * index], "bin": np.int16([0, 1])}
        write_part(pa.table(columns | cells), parts[index])
    write_assignments(tmp_path / "assignments", parts, cell_bin=np.array([1, 0, 2, 3]))
    linked = [part.samefile(tmp_path / "assignments" / part.name) for part in parts]
    assert linked == [True, False]  # Only the file whose bins changed is written again.
    assert read_assignment_table(tmp_path, expected=4).to_pydict() == {
        "row": [0, 1, 2, 3],
        "id": [5, 6, 2**63 + 1, 7],
        "wide_cell": [1, 0, 3, 2],
        "bin": [0, 1, 3, 2],
    }
