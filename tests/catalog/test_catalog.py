import pickle

import numpy as np
import pytest
from catalog.catalog_files import MAGNITUDES, galaxy_columns, open_catalog, read_with_columns, write
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError

from phenoz.catalog import MISSING_INTEGER, ZERO_POINT, RowCounts
from phenoz.catalog.catalog import Catalog, FurtherColumn
from phenoz.errors import InputError

ONE_BAND = {"bands": ["g"], "flux": "f_{band}"}


def test_magnitudes_become_fluxes(tmp_path):
    path = write(tmp_path, {"f_g": [25.0], "e_g": [0.1], "f_r": [20.0], "e_r": [0.01]})
    catalog = pickle.loads(pickle.dumps(open_catalog(path, MAGNITUDES)))
    galaxies = catalog.read_all()
    assert catalog.zero_point == ZERO_POINT
    assert_allclose(galaxies.flux, [[100, 10_000]])
    assert_allclose(galaxies.flux_err, np.array([[10, 100]]) * np.log(10) / 2.5)


@pytest.mark.parametrize(
    ("key", "stored"), [("flux_err", 4), ("flux_var", 16), ("flux_ivar", 1 / 16)]
)
def test_kinds_of_error(tmp_path, key, stored):
    path = write(tmp_path, {"f_g": [-3.0, 1, 1], "e_g": [stored, 0.0, -1]})
    catalog = open_catalog(path, ONE_BAND | {key: ["e_g"]})
    galaxies = catalog.read_all()
    assert catalog.zero_point is None
    assert (galaxies.flux.tolist(), galaxies.flux_err.tolist()) == ([[-3]], [[4]])


def test_vector_columns(tmp_path):
    flux = np.array([[100.0, 200, 300], [400, 500, 600]])
    path = write(tmp_path, {"f": flux, "e": flux / 10}, "fits")
    vectors = {"bands": ["r", "u"], "flux": "f", "flux_err": ["e[2]", "e[0]"]}
    catalog = open_catalog(path, vectors, vector_bands=["u", "g", "r"], extra={"pz": "e"})
    galaxies = read_with_columns(catalog)
    assert_array_equal(galaxies.flux, flux[:, [2, 0]])
    assert_array_equal(galaxies.flux_err, flux[:, [2, 0]] / 10)
    assert_array_equal(galaxies.further[0], flux / 10)
    with pytest.raises(InputError, match=r"3 value.*not 2.*vector_bands"):
        open_catalog(path, vectors)


def test_extinction(tmp_path):
    columns = galaxy_columns(3) | {"ebv": [0.5, np.nan, -99]}
    catalog = open_catalog(write(tmp_path, columns), ebv="ebv", extinction={"r": 2.5, "g": 5})
    galaxies = catalog.read_all()
    assert galaxies.counts.dropped == {"missing_ebv": 2}
    assert_allclose(galaxies.flux, [[10 * columns["f_g"][0], 10**0.5 * columns["f_r"][0]]])
    assert_allclose(galaxies.flux_err, [[10 * columns["e_g"][0], 10**0.5 * columns["e_r"][0]]])


def test_each_dropped_row_has_one_reason(tmp_path):
    columns = galaxy_columns(8) | {"flags": [0, 0, 0, 0, 0, 0, 0, 1]}
    columns |= {"w": [2, 0, -1, np.nan, np.inf, -99, 777, -1], "R": [0.5, 1, 1, 1, 1, -99, 1, 1]}
    settings = {"weight": "2 * w", "response": "R", "select": "flags == 0", "missing": [777]}
    galaxies = open_catalog(write(tmp_path, columns), **settings).read_all()
    assert galaxies.weight.tolist() == [2, 0]
    dropped = {"negative_weight": 2, "non_finite_weight": 3, "not_selected": 1}
    assert galaxies.counts == RowCounts(8, dropped)


def test_noise_keeps_its_sign_and_a_marker_is_seen_inside_an_expression(tmp_path):
    columns = galaxy_columns(4) | {"w": [0.37] * 4, "R": [-0.5, -99, -999.9, 1]}
    galaxies = open_catalog(write(tmp_path, columns), weight="w * R").read_all()
    assert galaxies.weight.tolist() == [-0.185, 0.37]
    assert galaxies.counts.dropped == {"negative_weight": 2}


@pytest.mark.parametrize("name", ["response.npy", "response.txt"])
def test_response_table(tmp_path, name):
    (np.save if name.endswith("npy") else np.savetxt)(tmp_path / name, [[1, 2, 3], [4, 5, 6]])
    columns = galaxy_columns(5) | {"snr": [1, 9, 11, 1e4, np.nan], "T": [-1, 3, 5, 3, 1]}
    response = {"table": tmp_path / name, "snr": "snr", "size_ratio": "T"}
    response |= {"snr_range": [1, 100], "size_ratio_range": [1, 8]}
    galaxies = open_catalog(write(tmp_path, columns), response=response).read_all()
    assert galaxies.weight.tolist() == [1, 2, 6, 5]


def test_every_problem_of_every_file_is_listed(tmp_path):
    columns = galaxy_columns(3)
    write(tmp_path, columns, name="a")
    write(tmp_path, {name: columns[name] for name in columns if name != "e_r"}, name="b")
    with pytest.raises(InputError) as caught:
        open_catalog(tmp_path, id="idd", select="f_g >", extra={"deep.redshift": "z"})
    keys = [line.split(":")[0] for line in str(caught.value).splitlines()]
    assert keys == ["wide.flux_err[1]", "wide.select", "wide.id", "deep.redshift"]
    assert 'Did you mean "id"?' in str(caught.value)


def test_letter_case_never_gives_one_column_two_meanings(tmp_path):
    path = write(tmp_path, {"z": [100.0], "ez": [1.0]})
    photometry = {"bands": ["z"], "flux": "{band}", "flux_err": "e{band}"}
    with pytest.raises(InputError, match="already used"):
        open_catalog(path, photometry, bands=["z", "Z"])
    with pytest.raises(InputError, match="is the photometry"):
        open_catalog(path, photometry, extra={"deep.redshift": "Z"})


def test_extra_columns_keep_their_type_and_digits(tmp_path):
    deep_id = np.ma.masked_array([2**60 + 1, 0, 5], [False, True, False])
    path = write(tmp_path, galaxy_columns(3) | {"deep id": deep_id, "bin": np.int16([1, 2, 3])})
    catalog = open_catalog(path, extra={"id": "deep id", "bin": "bin"})
    galaxies = read_with_columns(catalog, rows=1)
    assert galaxies.further[0].tolist() == [2**60 + 1, MISSING_INTEGER, 5]
    assert galaxies.further[1].dtype == np.int16


def test_extra_columns_as_numbers(tmp_path):
    count = np.ma.masked_array([3, 0], [False, True])
    path = write(tmp_path, galaxy_columns(2) | {"count": count, "z": ["0.5", "about 1"]}, "csv")
    plain = open_catalog(path)

    def numbers(text, key):
        columns = {"further": (FurtherColumn(text, key, numeric=True),)}
        return read_with_columns(Catalog.from_table(plain.table, plain.settings, columns)).further[
            0
        ]

    assert_array_equal(numbers("count", "count"), [3, np.nan])
    with pytest.raises(InputError, match=r'deep\.redshift must hold numbers, but holds "about 1"'):
        numbers("z", "deep.redshift")


def test_rounded_identifiers_are_refused(tmp_path):
    with pytest.raises(InputError, match="lost their last digits"):
        open_catalog(write(tmp_path, galaxy_columns(1) | {"id": [1.23e17]}), id="id")


def test_selecting_nothing_gives_no_galaxies(tmp_path):
    path = write(tmp_path, galaxy_columns(3), "csv")
    galaxies = open_catalog(path, id="id", weight="e_g", select="e_g < 0").read_all()
    assert (galaxies.flux.shape, galaxies.counts.used) == ((0, 2), 0)


def test_take_and_drop(tmp_path):
    galaxies = open_catalog(write(tmp_path, galaxy_columns(4)), id="id").read_all()
    assert galaxies.take(np.array([3, 0])).id.tolist() == [2**62 + 4, 2**62 + 1]
    rest = galaxies.drop(galaxies.row < 1, "early").drop(np.array([1, 0, 0]), "early")
    assert (rest.row.tolist(), rest.counts) == ([2, 3], RowCounts(4, {"early": 2}))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mag": "m_{band}"}, "exactly one of flux and mag"),
        ({"flux_err": None}, "found none"),
        ({"flux_err": None, "mag_err": "e_{band}"}, "found mag_err"),
        ({"flux_var": "v_{band}"}, "found flux_err and flux_var"),
        ({"flux": ["a"]}, "1 columns for 2 bands"),
        ({"bands": ["g", "g"]}, "more than once"),
        ({"ebv": "ebv"}, "go together"),
        ({"ebv": "ebv", "extinction": {"g": 3, "i": 2}}, 'lacks band "r"'),
        ({"softening": {"g": 1e-10, "r": 1e-10}}, "under mag"),
        ({"zero_point": float("nan")}, "zero_point"),
        ({"response": {"table": "t", "snr": "a", "size_ration": "b"}}, 'mean "size_ratio"'),
    ],
)
def test_invalid_settings(settings, message):
    with pytest.raises(ValidationError, match=message):
        open_catalog("unread", **settings)
