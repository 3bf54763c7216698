"""The emulator against CAMB, in a box small enough to train in seconds."""

import numpy as np
import pytest
from cosmology.des_vectors import MAGLIM, Vectors
from numpy.testing import assert_allclose, assert_array_equal

from phenoz.cosmology.theory import CambSpectra, CosmologyError, Emulator, Theory
from phenoz.errors import InputError

pytest.importorskip("camb")

BOX = {"omega_m": (0.27, 0.34), "s8": (0.72, 0.88)}
FIXED = {"omega_b": 0.048, "h": 0.69, "n_s": 0.97, "m_nu": 0.0773}
POINT = FIXED | {"omega_m": 0.3, "s8": 0.8}


@pytest.fixture(scope="module")
def spectra():
    return CambSpectra()


@pytest.fixture(scope="module")
def emulator(spectra):
    return Emulator.train(spectra, BOX, POINT | {"a_s": 2e-9, "bias_1": 2.0}, runs=3)


class Formula:
    """Stands in for CAMB, and fails where there are few baryons, or early dark energy."""

    nonlinear, z_max = "halofit", 3.1

    def row(self, point):
        if point["omega_b"] < 0.035:
            raise CosmologyError("too few baryons")
        if point["w"] + point["wa"] >= 0:
            raise CosmologyError("early dark energy")
        return np.array([point["omega_b"] ** 2]), 2e-9, 0.8


def test_matches_camb_and_cosmosis(data_dir, spectra, emulator):
    vectors = Vectors.read(data_dir, MAGLIM)
    data, parameters = vectors.data, vectors.parameters("maglim_fid")
    direct = Theory(data.layout, data.sources, data.lenses, spectra, reference=parameters)
    emulated = direct.with_spectra(emulator)
    assert direct.spectra is spectra
    assert vectors.distance(emulated.predict(parameters), vectors.cosmosis("maglim_fid")) < 1
    batch = parameters | {"a_s": np.array([1.8e-9, 2.19e-9])}
    assert np.all(vectors.distance(emulated.predict(batch), direct.predict(batch)) < 0.05)


def test_amplitudes_match_camb(spectra, emulator):
    for given in ({"s8": np.array([0.6, 0.8])}, {"a_s": 2.19e-9}):
        point = FIXED | {"omega_m": 0.3} | given
        expected = spectra.amplitudes(point)
        for name, values in emulator.amplitudes(point).items():
            assert_allclose(values, expected[name], rtol=1e-3)


def test_leaves_out_early_dark_energy():
    emulator = Emulator.train(Formula(), {"w": (-2, -0.4), "wa": (-2, 2)}, POINT)
    batch = POINT | {"w": -0.9, "wa": np.array([-1, 0.8, 0.9, 1.9])}
    assert list(emulator.covers(batch)) == [True, True, False, False]
    with pytest.raises(CosmologyError, match=r"w \+ wa must be negative"):
        emulator.tables(batch)


def test_covers_only_its_box(emulator):
    assert emulator.box == BOX
    omega_m = np.array([0.27, 0.34, 0.35, -1, np.nan])
    assert list(emulator.covers(POINT | {"omega_m": omega_m})) == [True, True, False, False, False]
    assert list(emulator.covers(POINT | {"h": np.array([0.69, 0.7])})) == [True, False]
    by_a_s = FIXED | {"omega_m": 0.3, "a_s": np.array([2.19e-9, 4e-9])}
    assert list(emulator.covers(by_a_s)) == [True, False]
    assert list(emulator.covers(POINT | {"m_1": np.zeros(2)})) == [True, True]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"s8": np.array([0.8, 0.9])}, r"s8 = 0\.9 is outside .* 0\.72 to 0\.88"),
        ({"n_s": 0.96}, r"n_s = 0\.96 is outside .* 0\.97"),
        ({"w": -0.9}, r"w = -0\.9 is outside"),
    ],
)
def test_never_extrapolates(emulator, change, message):
    with pytest.raises(InputError, match=message):
        emulator.tables(POINT | change)


def test_survives_a_file_without_pickle(emulator, tmp_path):
    np.savez(tmp_path / "emulator.npz", **emulator.to_arrays())
    with np.load(tmp_path / "emulator.npz", allow_pickle=False) as arrays:
        loaded = Emulator.from_arrays(arrays)
    assert (loaded.box, loaded.fixed) == (BOX, FIXED | {"w": -1.0, "wa": 0.0})
    assert_array_equal(loaded.tables(POINT).power, emulator.tables(POINT).power)


def test_the_amplitude_alone_needs_one_run(spectra):
    calls = []
    emulator = Emulator.train(
        spectra, {"s8": (0.6, 1.0)}, POINT, progress=lambda *c: calls.append(c)
    )
    assert calls == [(1, 1)]
    # Halofit finds its nonlinear scale only to about a part in a thousand.
    assert_allclose(emulator.tables(POINT).power, spectra.tables(POINT).power, rtol=5e-3)


def test_failures_of_camb_are_left_out():
    emulator = Emulator.train(Formula(), {"omega_b": (0.03, 0.07)}, POINT)
    assert emulator.covers(POINT)
    with pytest.raises(InputError, match=r"training points failed.*too few baryons"):
        Emulator.train(Formula(), {"omega_b": (0.02, 0.04)}, POINT)


@pytest.mark.parametrize(
    ("box", "message"),
    [
        ({"sigma8": (0.7, 0.9)}, 'cannot vary "sigma8"'),
        ({"h": (0.8, 0.6)}, "increasing"),
        ({"log_t_agn": (7.3, 8.0)}, "hmcode"),
    ],
)
def test_bad_boxes_are_named(box, message):
    with pytest.raises(InputError, match=message):
        Emulator.train(Formula(), box, POINT)
