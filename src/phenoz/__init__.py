"""Redshift distributions of photometric galaxy samples, by the SOMPZ method.

`run` goes from a configuration to n(z) and its errors. The same steps are functions on arrays in
`phenoz.calibration`, `phenoz.uncertainty`, `phenoz.clustering` and `phenoz.modes`.
"""

from typing import TYPE_CHECKING

from phenoz.lazy import lazy_exports
from phenoz.version import __version__

if TYPE_CHECKING:
    from phenoz.commands.assign import assign
    from phenoz.commands.check import check
    from phenoz.commands.compare import compare
    from phenoz.commands.cosmo.main import cosmo
    from phenoz.commands.examples import write_mock
    from phenoz.commands.exports import export_challenge, export_into, export_pz
    from phenoz.commands.init.draft import init
    from phenoz.commands.run import calibrated_pairs, realizations, run, targets
    from phenoz.config.models import load_model
    from phenoz.config.surveys import load_survey
    from phenoz.errors import InputError
    from phenoz.nz import Ensemble, RedshiftDistribution
    from phenoz.results.image_simulations import read_image_simulations
    from phenoz.results.reading import Results
    from phenoz.som import SOM, SOMF, Chi2

__getattr__, __dir__, __all__ = lazy_exports(__file__)
