"""A CosmoSIS module that turns the theory's angles from radians into sacc's arcminutes.

It goes just before a `sacc_like` that compares the two without converting them.
"""

from typing import Any

import numpy as np

SECTIONS = ("shear_xi_plus", "shear_xi_minus", "galaxy_shear_xi", "galaxy_xi")


def execute(block: Any) -> int:
    """Convert the angles of each real-space statistic that the pipeline has made."""
    for section in filter(block.has_section, SECTIONS):
        block[section, "theta"] = 60 * np.degrees(block[section, "theta"])
    return 0
