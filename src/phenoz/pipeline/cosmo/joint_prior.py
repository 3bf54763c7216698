"""A joint normal prior, such as that on shear calibrations and source modes."""

from pathlib import Path

import numpy as np

from phenoz.cosmology.inference.coupling import Coupling
from phenoz.errors import InputError
from phenoz.pipeline.config.loading import read_yaml, validate
from phenoz.pipeline.cosmo.config import CosmoConfig, JointPriorConfig
from phenoz.pipeline.cosmo.names import CALIBRATIONS, family

#: How far a correlation matrix that was rounded for print may be from a true one.
ROUNDING = 1e-3


def joint_prior(config: CosmoConfig) -> Coupling:
    """Return the configured joint prior, which is empty if there is none."""
    settings, where = config.joint_prior, "joint_prior"
    if settings is None:
        return Coupling()
    if isinstance(settings, str):
        where = f"joint_prior: {settings}"
        try:
            settings = validate(JointPriorConfig, read_yaml(Path(settings)), Path())
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
    names = [name.lower() for name in settings.names]
    for name in names:
        if family(name) not in CALIBRATIONS or family(name) == name or names.count(name) > 1:
            raise InputError(
                f'{where}: "{name}" does not belong. Name, once each and with their numbers, '
                f"any of {', '.join(CALIBRATIONS)}."
            )
    mean = np.array(settings.mean or [float(family(n).endswith("stretch")) for n in names])
    prior = Coupling.normal(names, mean, np.array(settings.covariance))
    correlation = prior.correlation
    if np.abs(correlation - correlation.T).max() > ROUNDING:
        raise InputError(f"{where}: the covariance is not symmetric. Give both of its halves.")
    if np.linalg.eigvalsh(correlation)[0] < -ROUNDING:
        raise InputError(
            f"{where}: the covariance has a negative eigenvalue. Check that it holds variances "
            "and covariances, in the order of the names."
        )
    return prior
