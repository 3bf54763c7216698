"""Predictions of correlation functions and angular spectra, from CAMB or from an emulator of it."""

from phenoz.cosmology.theory.boltzmann import CambSpectra, CosmologyError
from phenoz.cosmology.theory.emulator import Emulator
from phenoz.cosmology.theory.parameters import COSMOLOGICAL, Parameters
from phenoz.cosmology.theory.prediction import Theory
from phenoz.cosmology.theory.spectra import Spectra, z_max_for
from phenoz.cosmology.theory.tracers import ModeBasis

__all__ = [
    "COSMOLOGICAL",
    "CambSpectra",
    "CosmologyError",
    "Emulator",
    "ModeBasis",
    "Parameters",
    "Spectra",
    "Theory",
    "z_max_for",
]
