"""Whether a user's bins know more of the galaxies with redshifts than of the wide ones.

They do if their photo-z was trained on those galaxies, or came from their deeper photometry. Each
such galaxy is set beside the two wide galaxies that are nearest to it in magnitude and colour.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.direct import COMPARED_ROWS, magnitude_and_colours

#: A difference between two shares counts from this many times its error.
SIGNIFICANCE = 4.0
#: This many more galaxies may be in another bin than a wide galaxy nearby.
MAX_EXCESS = 0.03
#: Labels that follow the photometry miss the true bin at least this often, beside a neighbour's.
LEAST_MISSES = 0.85
#: Labels that measure redshift from other data differ between neighbours at least as often as a
#: neighbour's misses the true bin. This share of that allows for noise.
LEAST_SCATTER = 0.9
#: No photo-z places this many galaxies without a miss.
MIN_EXACT = 300


@dataclass(frozen=True, eq=False)
class LabelTest:
    """What `compare_labels` finds.

    Attributes
    ----------
    excess
        The share of the galaxies in another bin than a wide galaxy nearby, beyond that share among
        wide galaxies; 0 unless it is clear.
    exact
        Whether every galaxy is in the bin of its redshift.
    too_good
        Whether their bins fit their redshifts better than the wide sample's bins could.
    shift
        Shape (bins,): each bin's mean redshift, less that with the nearest wide galaxies' labels.
    """

    excess: float
    exact: bool
    too_good: bool
    shift: FloatArray


def compare_labels(
    known: tuple[FloatArray, IntArray, FloatArray],
    wide: tuple[FloatArray, IntArray],
    noise: FloatArray,
) -> LabelTest:
    """Test the bins of the galaxies with redshifts against those of wide galaxies like them.

    Parameters
    ----------
    known
        Their fluxes as the survey sees them, of shape (galaxies, bands), bins from 0 and redshifts.
    wide
        The wide sample's fluxes and bins.
    noise
        Shape (bands,): the survey's typical flux errors.
    """
    rows = slice(None, None, 1 + len(known[0]) // COMPARED_ROWS)
    flux, label, z = known[0][rows], known[1][rows], known[2][rows]
    own, other = (magnitude_and_colours(f, noise, len(noise) // 2) for f in (flux, wide[0]))
    centre, scale = np.nanmedian(other, axis=0), np.nanstd(other, axis=0).clip(min=1e-3)
    own, other = (np.nan_to_num((each - centre) / scale) for each in (own, other))
    first, second = wide[1][KDTree(other).query(own, 2)[1].clip(max=len(other) - 1).T]
    n_bins = int(max(label.max(), wide[1].max())) + 1

    def means(labels: IntArray) -> FloatArray:
        return np.bincount(labels, z, n_bins) / np.bincount(labels, minlength=n_bins).clip(min=1)

    # The true bins hold as many galaxies as the labels do, in order of redshift.
    true = np.empty_like(label)
    true[np.argsort(z, kind="stable")] = label[np.argsort(means(label)[label], kind="stable")]
    excess = _clear_excess(label != second, first != second)
    fits_better = _clear_excess(first != true, label != true) > 0
    fits_better &= bool(np.mean(label != true) < LEAST_MISSES * np.mean(first != true))
    return LabelTest(
        excess * (excess >= MAX_EXCESS),
        exact=bool(len(z) >= MIN_EXACT and np.ptp(label) > 0 and np.all(label == true)),
        too_good=fits_better and np.mean(first != second) < LEAST_SCATTER * np.mean(second != true),
        shift=means(label) - means(first),
    )


def _clear_excess(more: BoolArray, less: BoolArray) -> float:
    """Return how much more often `more` is true than `less`, or 0 if chance could do that."""
    difference = 1.0 * more - less
    clear = difference.mean() > SIGNIFICANCE * difference.std() / np.sqrt(len(difference))
    return float(difference.mean() * clear)
