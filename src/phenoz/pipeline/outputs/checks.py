"""Checks on what went into a run, each with a message that stands by itself."""

import numpy as np

from phenoz.arrays import ratio
from phenoz.pipeline.maps import MAX_UNCOVERED
from phenoz.pipeline.products import Products
from phenoz.results.summary import Check

MAX_UNMATCHED = 0.05
MAX_WEIGHT_SCATTER = 0.1


def run_checks(products: Products) -> list[Check]:
    """Return every check's outcome."""
    checks = (
        _uncalibrated_weight,
        _unmatched_injections,
        _unweighted_injections,
        _unfollowed_cuts,
        _redshift_feature,
    )
    return [outcome for check in checks if (outcome := check(products))]


def _uncalibrated_weight(products: Products) -> Check:
    share = np.concatenate([pair.calibration.uncalibrated_fraction for pair in products.pairs])
    worst = int(share.argmax())
    if share[worst] < MAX_UNCOVERED:
        message = f"At most {share[worst]:.2%} of any bin's weight has no redshifts of its own."
        return Check("uncalibrated_weight", True, message)
    dropped = products.config.calibration.estimator == "des"
    fate = "is left out of n(z)" if dropped else "takes the nearest cells' redshifts"
    return Check(
        "uncalibrated_weight",
        False,
        f"{share[worst]:.1%} of bin {worst + 1}'s weight is in deep cells without redshifts or "
        f"wide cells without injections. It {fate}; summary.json lists the cells.",
    )


def _redshift_feature(products: Products) -> Check | None:
    if products.pairs[0].deep_map.with_redshift is None:
        return None
    if all(pair.members.redshifts.known.all() for pair in products.pairs):
        return None
    return Check(
        "redshift_feature",
        False,
        "som.deep.redshift_in: assignment places galaxies with redshifts by another rule than "
        "the rest, so they do not stand for their cells, and n(z) is biased.",
    )


def _unmatched_injections(products: Products) -> Check | None:
    counts = products.deep.injections.counts
    unmatched = counts.dropped.get("no_deep_galaxy", 0)
    if unmatched <= MAX_UNMATCHED * (counts.used + unmatched):
        return None
    return Check(
        "unmatched_injections",
        False,
        f"{unmatched:,} of {counts.used + unmatched:,} selected injections have no usable deep "
        "galaxy. n(z) holds only if the deep galaxies that remain are a fair sample.",
    )


def _unweighted_injections(products: Products) -> Check | None:
    config, sums = products.config, products.wide_cells.value
    own = () if isinstance(config.injections, str) else (config.injections, config.deep)
    if any(settings.weight or settings.response for settings in own):
        return None
    between_cells = ratio(sums.total("weight") ** 2, sums.total("count")).sum()
    scatter = np.sqrt(max(sums.total("weight_squared").sum() / between_cells - 1, 0))
    if scatter < MAX_WEIGHT_SCATTER:
        return None
    return Check(
        "unweighted_injections",
        False,
        f"The wide weights vary by {scatter:.0%} within cells, and the injections have none. "
        "n(z) holds only if the weights do not depend on redshift at fixed photometry.",
    )


def _unfollowed_cuts(products: Products) -> Check | None:
    if products.inputs.injections is not None:
        return None
    catalog = products.inputs.wide.catalog
    selection = catalog.table.selection()
    fluxes = {name.lower() for name in catalog.photometry_columns}
    others = [
        name for name in (selection.columns if selection else ()) if name.lower() not in fluxes
    ]
    if not others:
        return None
    return Check(
        "unfollowed_cuts",
        False,
        f"wide.select uses {', '.join(others)}, which synthesized injections lack. n(z) holds only "
        "if that cut does not depend on redshift at fixed photometry.",
    )
