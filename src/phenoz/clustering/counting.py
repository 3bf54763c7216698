"""Pairs in annuli around the objects of each jackknife patch, counted by TreeCorr."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from phenoz.arrays import FloatArray
from phenoz.clustering.sky import Objects, Patches


def tree_of(objects: Objects) -> Any:
    """Return a TreeCorr catalogue, which keeps its tree from one count to the next."""
    import treecorr

    return treecorr.Catalog(
        # Given RA and Dec, TreeCorr would start a team of threads for each small patch.
        **dict(zip("xyz", objects.directions.T, strict=True)),
        w=objects.weight,
        # A shear response can be negative, which a cell's centre cannot be weighted by.
        wpos=np.abs(objects.weight) if objects.weight.min() < 0 else None,
    )


class Annuli:
    """Counts pairs between `edges`, which are in radians and evenly spaced in their logarithm."""

    def __init__(self, edges: FloatArray, bin_slop: float) -> None:
        import treecorr

        self._size = len(edges) - 1
        # With great circles and no top layers, one tree serves every range of angles.
        self._pairs = treecorr.NNCorrelation(
            min_sep=edges[0],
            max_sep=edges[-1],
            nbins=self._size,
            metric="Arc",
            bin_slop=bin_slop,
            angle_slop=1,
            min_top=0,
            max_top=0,
            verbose=0,
        )

    def count(self, first: Any, second: Any) -> FloatArray:
        """Return the summed products of weights in each annulus, between two trees."""
        self._pairs.clear()
        self._pairs.process_cross(first, second, metric="Arc", num_threads=1, corr_only=True)
        return np.array(self._pairs.weight)

    def by_patch(
        self, centres: Objects, patches: Patches, trees: Sequence[Any]
    ) -> tuple[FloatArray, FloatArray]:
        """Return the pairs (patches, trees, annuli) around `centres`, and each patch's weight."""
        patch = patches.of(centres)
        pairs = np.zeros((patches.count, len(trees), self._size))
        for index in np.unique(patch):
            own = tree_of(centres[patch == index])
            pairs[index] = [self.count(own, tree) for tree in trees]
        return pairs, np.bincount(patch, centres.weight, patches.count).astype(np.float64)
