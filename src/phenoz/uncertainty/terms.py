"""The covariance of every bin's slices, from each source of error that needs no hypercube."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.linalg import block_diag

from phenoz.arrays import FloatArray
from phenoz.uncertainty import further_terms
from phenoz.uncertainty.response import FixedBins, Response, sample_variance, shot_noise
from phenoz.uncertainty.slices import Slices


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the errors of one pair of maps come from.

    Attributes
    ----------
    times
        For each injection, how often its galaxy was injected.
    wide_squared
        Each wide cell's sum of squared weights.
    retrained
        The estimate on deep maps that were trained with other seeds.
    """

    bins: FixedBins
    times: FloatArray
    wide_squared: FloatArray
    retrained: Sequence[further_terms.OnOneMap] = ()


def covariance_terms(
    evidence: Sequence[Evidence], slices: Slices, *, deep_sample: bool = True
) -> dict[str, FloatArray]:
    """Return each source's covariance. Without `deep_sample`, leave out what 3sDir draws."""
    # These two first: their memory is free again before the responses take theirs.
    reweighting, deep_map = _reweighting(evidence, slices), _deep_map(evidence, slices)
    pairs = [(each, index) for each in evidence for index in range(each.bins.n_bins)]
    responses = [
        Response(each.bins, index, each.bins.sample.redshifts.mass @ slices.matrix(number))
        for number, (each, index) in enumerate(pairs)
    ]
    by_bin = list(zip(responses, (each for each, _ in pairs), strict=True))
    injections = block_diag(*(further_terms.injection_noise(r, each.times) for r, each in by_bin))
    terms = {}
    if deep_sample:
        terms["shot_noise"] = shot_noise(responses) - injections
        terms["sample_variance"] = sample_variance(responses)
    return terms | {
        "injections": injections,
        "uncalibrated": block_diag(*map(further_terms.uncalibrated_noise, responses)),
        "reweighting": reweighting,
        "deep_map": deep_map,
        "wide_sample": block_diag(
            *(further_terms.wide_sample_noise(r, each.wide_squared) for r, each in by_bin)
        ),
    }


def _reweighting(evidence: Sequence[Evidence], slices: Slices) -> FloatArray:
    """The weights undo only what the photometry shows, so part of their effect stays in doubt."""
    changes = []
    for bins in (each.bins for each in evidence):
        plain = bins
        if bins.sample.redshift_weight is not None:
            plain = replace(bins, sample=replace(bins.sample, redshift_weight=None))
        changes.append(bins.mass - plain.mass)
    change = further_terms.DOUBT * slices.total(np.vstack(changes))
    return np.outer(change, change)


def _deep_map(evidence: Sequence[Evidence], slices: Slices) -> FloatArray:
    count = 1 + max(len(each.retrained) for each in evidence)
    if count == 1:
        return np.zeros((len(slices.mass),) * 2)
    changes = []
    for each in evidence:
        change = np.zeros((count, *each.bins.mass.shape))
        if each.retrained:
            versions = [further_terms.OnOneMap.of(each.bins), *each.retrained]
            mass = np.array([version.mass for version in versions])
            scale = np.sqrt(further_terms.unexplained_share(versions) / (count - 1))
            change = scale[:, None] * (mass - mass.mean(axis=0))
        changes.append(change)
    rows = np.array([slices.total(change) for change in np.concatenate(changes, axis=1)])
    # Each pair's maps are trained by themselves, so any correlation between pairs is chance.
    pair = np.repeat(np.arange(len(evidence)), [each.bins.n_bins for each in evidence])
    pair = np.repeat(pair, np.diff(slices.starts))
    return (rows.T @ rows) * (pair == pair[:, None])
