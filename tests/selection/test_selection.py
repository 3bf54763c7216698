import numpy as np

from phenoz import SOM
from phenoz.selection import (
    CleaningRule,
    clean_cells,
    is_star,
    learn_cleaning,
    within_magnitude_limits,
)


def test_magnitude_limits_are_those_of_the_paper():
    # Giannini et al., Section 2.2: the faintest magnitude at each bin's upper edge.
    photo_z = np.array([0.4, 0.55, 0.7, 0.85, 0.95, 1.05])
    faintest = np.array([19.6, 20.2, 20.8, 21.4, 21.8, 22.2])
    limits = {"bright": 17.5, "intercept": 18, "slope": 4}
    assert within_magnitude_limits(faintest - 0.01, photo_z, **limits).all()
    assert not within_magnitude_limits(faintest + 0.01, photo_z, **limits).any()
    assert not within_magnitude_limits(np.array([17.4, np.nan]), photo_z[:2], **limits).any()


def test_stars_are_blue_in_the_infrared_and_objects_without_w1_stay():
    r, z, w1 = np.full(3, 21.0), np.full(3, 20.0), np.array([20.5, 19.0, np.nan])
    assert is_star(r, z, w1, np.tile([1.0, -1.0], (3, 1))).tolist() == [True, False, False]


def cleaned(errors, counts, **rule):
    """Clean 100 cells whose photo-z errors are near 0.03, but for the first few."""
    rng = np.random.default_rng(0)
    cell = np.repeat(np.arange(100), [*counts, *[200] * (100 - len(counts))])
    error = np.array([*errors, *rng.uniform(0.025, 0.035, 100 - len(errors))])[cell]
    som = SOM(np.ones((100, 2)), shape=(10, 10))
    cleaning = clean_cells(
        som, cell, np.full(len(cell), 0.5), photo_z_err=error, rule=CleaningRule(**rule)
    )
    return np.flatnonzero(cleaning.removed).tolist()


def test_cleaning_takes_the_worst_cells_first_up_to_its_share():
    assert cleaned([0.2, 0.4, 0.3], [200] * 3) == [1, 2]  # Each holds 1%, and 2.4% may go.
    assert cleaned([0.2, 0.4, 0.3], [200] * 3, max_fraction=0.2) == [0, 1, 2]


def test_cleaning_leaves_ordinary_cells_and_those_too_small_to_judge():
    assert cleaned([0.4], [19]) == []


def test_a_learnt_cleaning_removes_the_colours_with_bad_photo_z_and_skips_unknown_errors():
    rng = np.random.default_rng(1)
    bad = np.arange(5000) < 100
    flux = 100 * rng.lognormal(0, 0.1, (5000, 3)) * np.where(bad[:, None], [20, 1, 1], 1)
    flux_err, photo_z = np.ones_like(flux), np.full(5000, 0.5)
    error = np.where(bad, 0.3, rng.uniform(0.025, 0.035, 5000))
    error[rng.random(5000) < 0.6] = -99  # Taken as errors, these would be every cell's median.
    cleaning = learn_cleaning(
        flux, flux_err, photo_z, photo_z_err=error, rule=CleaningRule(5, min_galaxies=3)
    )
    assert cleaning.som.shape == (10, 10)  # 50 galaxies to a cell.
    removed = cleaning.removes(flux, flux_err)
    assert removed[bad].mean() > 0.9
    assert not removed[~bad].any()
