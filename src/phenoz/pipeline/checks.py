"""What a finished run says about its own reliability."""

from dataclasses import dataclass

import numpy as np

from phenoz.pipeline.maps import MAX_UNCOVERED
from phenoz.pipeline.stages import Products


@dataclass(frozen=True)
class Check:
    """One check's outcome, with a message that stands by itself."""

    name: str
    passed: bool
    message: str


def run_checks(products: Products) -> list[Check]:
    """Return every check's outcome."""
    return [_uncalibrated_weight(products)]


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
