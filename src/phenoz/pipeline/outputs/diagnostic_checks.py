"""Verdicts on the diagnostics, each as a check whose message stands by itself."""

import numpy as np

from phenoz.diagnostics import Mismatch
from phenoz.pipeline.diagnosis import Diagnosis
from phenoz.pipeline.products import Products
from phenoz.results.summary import Check

#: A difference between cells matters if it is this large beyond chance, and this significant.
MAX_EXCESS, MIN_SIGNIFICANCE = 0.1, 8.0
#: An offset within cells matters from this share of the scatter there.
MAX_OFFSET = 0.05
#: Halves differ if they are this many errors apart, and further than this over 1 + z.
MAX_PULL, MAX_DIFFERENCE = 4.0, 0.003
SPLITS = {"field": "by field", "position": "on the sky", "random": "at random"}


def diagnostic_checks(products: Products, diagnoses: list[Diagnosis]) -> list[Check]:
    """Return the outcome of every check that could be made."""
    checks = [
        _occupancy(products, diagnoses),
        _resemblance(products, diagnoses),
        _halves(diagnoses),
    ]
    checks += [_region(products, diagnoses, n) for n in range(len(products.regions))]
    return [check for check in checks if check]


def _differs(found: Mismatch) -> bool:
    return found.excess > MAX_EXCESS and found.significance > MIN_SIGNIFICANCE


def _of_bin(products: Products, index: int) -> str:
    return f" of bin {index + 1}" if products.config.is_lens else ""


def _occupancy(products: Products, diagnoses: list[Diagnosis]) -> Check:
    found = [diagnosis.occupancy for diagnosis in diagnoses]
    worst = max(range(len(found)), key=lambda n: (_differs(found[n]), found[n].excess))
    if not _differs(found[worst]):
        return Check("occupancy", True, "The injections fill the wide map as the wide sample does.")
    return Check(
        "occupancy",
        False,
        f"The injections do not fill the wide map{_of_bin(products, worst)} as the wide sample "
        f"does: cells differ by {found[worst].excess:.0%} beyond shot noise and sample variance. "
        "Check that both have the same selection, weights, depth and zero points.",
    )


def _resemblance(products: Products, diagnoses: list[Diagnosis]) -> Check:
    found = [pair.resemblance for pair in products.pairs]
    sizes = np.array(
        [
            (each.weight is not None) * np.abs(each.offset) / each.scatter.clip(1e-9)
            for each in found
        ]
    )
    worst, feature = np.unravel_index(sizes.argmax(), sizes.shape)
    if sizes.max() <= MAX_OFFSET:
        message = "Galaxies with redshifts resemble the rest of their deep cells."
        return Check("redshift_sample", True, message)

    offset, bands = found[worst].offset[feature], products.config.deep.bands
    if feature:
        how = f"{'redder' if offset > 0 else 'bluer'} in {bands[feature - 1]} - {bands[feature]}"
    else:
        how = "fainter" if offset > 0 else "brighter"
    shifts = np.concatenate([diagnosis.reweighting_shift for diagnosis in diagnoses])
    largest = int(np.abs(shifts).argmax())
    remedy = "They were reweighted, which leaves" if products.config.calibration.reweights else ""
    return Check(
        "redshift_sample",
        False,
        f"Galaxies with redshifts are {abs(offset):.3f} mag {how} than the rest of their deep "
        f"cells{_of_bin(products, int(worst))}. {remedy or 'Reweighting is off. It would leave'} "
        f"{abs(found[worst].offset_after[feature]):.3f} mag, with means moved by up to "
        f"{shifts[largest]:+.4f} (bin {largest + 1}). No weight can correct redshifts that fail "
        "more often at some z for the same photometry.",
    )


def _halves(diagnoses: list[Diagnosis]) -> Check | None:
    tests = {
        index: diagnosis.halves for index, diagnosis in enumerate(diagnoses) if diagnosis.halves
    }
    if not tests:
        return None
    bins = [
        (index + n + 1, test.split) for index, test in tests.items() for n in range(len(test.own))
    ]
    own, other, error = np.hstack([[test.own, test.other, test.error] for test in tests.values()])
    difference = np.nan_to_num(other - own)
    limit = np.fmax(MAX_PULL * error, MAX_DIFFERENCE * (1 + np.nan_to_num(own)))
    worst = int(np.argmax(np.abs(difference) / limit))
    differs, (number, split) = bool(abs(difference[worst]) > limit[worst]), bins[worst]
    verdict = "does not calibrate" if differs else "calibrates"
    remedy = " Check each field's zero points and redshift catalogues." if differs else ""
    return Check(
        "halves",
        not differs,
        f"One half of the deep sample, split {SPLITS[split]}, {verdict} the other. The means "
        f"differ most in bin {number}, by {difference[worst]:+.4f} ± {error[worst]:.4f}.{remedy}",
    )


def _region(products: Products, diagnoses: list[Diagnosis], index: int) -> Check:
    column, names = products.config.wide.regions[index], products.regions[index].names
    if products.wide_cells.value.by_region(products.regions[index], "count").any(axis=1).sum() < 2:
        return Check(
            "regions", False, f"{column} does not split the survey: all galaxies share one value."
        )
    unlike = [
        (estimate.mismatch.excess, name, number, estimate.own_injections)
        for number, diagnosis in enumerate(diagnoses)
        for name, estimate in zip(names, diagnosis.regions[index], strict=True)
        if estimate and _differs(estimate.mismatch)
    ]
    if not unlike:
        return Check("regions", True, f"No region of {column} has colours that are unexplained.")
    excess, name, number, own = max(unlike)
    cause = "its own injections predict" if own else "the whole survey does"
    remedy = "" if own else " If depth is the cause, give the injections that column too."
    return Check(
        "regions",
        False,
        f'The region "{name}" of {column} fills the wide map{_of_bin(products, number)} otherwise '
        f"than {cause}: cells differ by {excess:.0%} beyond chance. Check its zero points and "
        f"selection.{remedy}",
    )
