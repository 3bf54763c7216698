"""A CosmoSIS module that restores ``np.product``, which `nz_multirank` calls and NumPy 2 lacks."""

from typing import Any

import numpy as np


def setup(options: Any) -> None:
    """Restore the name, before the later modules are set up."""
    vars(np).setdefault("product", np.prod)


def execute(block: Any, config: None = None) -> int:
    """Leave the data as they are."""
    return 0
