"""Published 3sDir in plain NumPy over the full shells x cells array: the baseline for timings."""

import numpy as np

from phenoz.uncertainty import lambdas, superphenotypes

FLOOR = 1e-150
"""The least gamma variate, so that no normalisation is 0/0."""


def dense_draw(redshift_counts, deep_counts, redshift_variance, deep_variance):
    """Return a function of a NumPy generator that draws one unweighted n(z), summing to 1.

    `redshift_counts` has shape (shells, cells). All that draws share is worked out here, and a
    draw has no Python loop.
    """
    shell, cell = np.nonzero(redshift_counts)
    entries = shell, cell, redshift_counts[shell, cell]
    groups = superphenotypes(*entries, len(deep_counts))
    ratios = lambdas(*entries, deep_counts, redshift_variance, deep_variance, groups)

    used = groups >= 0
    counts = np.ascontiguousarray(redshift_counts[:, used])
    deep, group = deep_counts[used], groups[used]
    membership = np.eye(group.max() + 1)[group]
    shell_alpha = counts @ membership / ratios.superphenotype
    group_alpha = deep @ membership / ratios.deep
    count_floor, shell_floor = FLOOR * (counts > 0), FLOOR * (shell_alpha > 0)

    def draw(rng):
        joint = rng.standard_gamma(counts) + count_floor
        by_shell = rng.standard_gamma(shell_alpha) + shell_floor
        joint *= (by_shell / np.maximum(joint @ membership, FLOOR))[:, group]
        by_cell = rng.standard_gamma(deep) + FLOOR
        by_cell *= (rng.dirichlet(group_alpha) / (by_cell @ membership))[group]
        mass = joint @ (by_cell / joint.sum(axis=0))
        return mass / mass.sum()

    return draw
