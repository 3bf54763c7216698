"""Surveys with known truth: wide and deep catalogues, injections and redshifts."""

from phenoz.mock.columns import GALAXY, QUASAR, STAR, ZERO_POINT, Columns, photometry
from phenoz.mock.density import SHELL_EDGES, Patch
from phenoz.mock.presets import PRESETS, DeepField, Effects, Preset, ReferenceSurvey
from phenoz.mock.universe import Universe

__all__ = [
    "GALAXY",
    "PRESETS",
    "QUASAR",
    "SHELL_EDGES",
    "STAR",
    "ZERO_POINT",
    "Columns",
    "DeepField",
    "Effects",
    "Patch",
    "Preset",
    "ReferenceSurvey",
    "Universe",
    "photometry",
]
