"""Surveys with known truth: wide and deep catalogues, injections and redshifts.

Start from ``Universe(PRESETS["des-y3-source"])``, which holds its catalogues in memory.
`phenoz.write_mock` writes them as files, with a configuration.
"""

from phenoz.mock.columns import GALAXY, QUASAR, STAR, Columns, clipped_magnitude, photometry
from phenoz.mock.density import SHELL_DEPTH, SHELL_EDGES, Patch, Placer
from phenoz.mock.population import GalaxyPopulation, galaxy_counts
from phenoz.mock.presets import (
    PRESETS,
    Band,
    DeepField,
    Effects,
    LensCuts,
    Preset,
    ReferenceSurvey,
    SpectroscopicSurvey,
    WideSurvey,
)
from phenoz.mock.universe import Universe
from phenoz.photometry import ZERO_POINT

__all__ = [
    "GALAXY",
    "PRESETS",
    "QUASAR",
    "SHELL_DEPTH",
    "SHELL_EDGES",
    "STAR",
    "ZERO_POINT",
    "Band",
    "Columns",
    "DeepField",
    "Effects",
    "GalaxyPopulation",
    "LensCuts",
    "Patch",
    "Placer",
    "Preset",
    "ReferenceSurvey",
    "SpectroscopicSurvey",
    "Universe",
    "WideSurvey",
    "clipped_magnitude",
    "galaxy_counts",
    "photometry",
]
