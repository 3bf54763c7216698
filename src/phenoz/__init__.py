"""Redshift distributions of photometric galaxy samples, by the SOMPZ method.

Names are imported on first use, so that ``phenoz.som`` loads with NumPy and Numba alone.
"""

from importlib import import_module
from typing import Any

__version__ = "0.2.0"

_HOME = {
    "SOM": "phenoz.som",
    "SOMF": "phenoz.som",
    "Chi2": "phenoz.som",
    "RedshiftDistribution": "phenoz.nz",
    "Ensemble": "phenoz.nz",
    "InputError": "phenoz.errors",
    "Results": "phenoz.results.reading",
    "assign": "phenoz.commands.assign",
    "check": "phenoz.commands.check",
    "init": "phenoz.commands.init.draft",
    "compare": "phenoz.commands.compare",
    "realizations": "phenoz.pipeline.ensemble.realizations",
    "targets": "phenoz.pipeline.targets",
    "cosmo": "phenoz.commands.cosmo.main",
    "run": "phenoz.pipeline.run",
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'phenoz' has no attribute {name!r}")
    return getattr(import_module(_HOME[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
