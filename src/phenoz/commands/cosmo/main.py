"""``phenoz cosmo``: from a configuration to the files in its output folder."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from phenoz.config.cosmo import CosmoConfig, load_cosmo_config
from phenoz.errors import require_extra
from phenoz.parallel import Progress, no_progress
from phenoz.results.cosmo_summary import CosmoSummary
from phenoz.runtime.folder import claim, refuse_other_results, replacing
from phenoz.runtime.store import Store

EXTRA = ("camb", "fastpt", "nautilus", "platformdirs")


def cosmo(
    config: CosmoConfig | Mapping[str, Any] | str | PathLike[str],
    *,
    progress: Progress = no_progress,
) -> CosmoSummary:
    """Predict, measure, forecast or fit two-point functions, and write the results.

    After a forecast or a chain, the summary has ``parameters``, with the ``mean``, ``std`` and
    ``quantiles`` (2.5, 15.9, 50, 84.1 and 97.5%) of ``s8``, ``sigma8``, ``omega_m``, ``a_s`` and
    every parameter that varies. It also has ``chi2``, ``log_evidence``, ``points``,
    ``marginalised`` and ``checks``, and for a survey ``fom``. The evidence leaves out the
    covariance's normalisation, so compare it only between fits of the same points and covariance.

    A chain that is stopped resumes from ``store/``, within 2,500 calls of where it was. A finished
    chain is reused until its data, priors, sampler, seed or code change.

    A measurement reads each run's wide catalogue, which is refused if it or its response table has
    changed since the run. A run's gold weights multiply every weight, so that the correlations,
    responses and densities belong to the sample whose n(z) it gives. Memory holds a few columns for
    every galaxy, and TreeCorr's trees. An angular bin without pairs is an error. The summary gives
    each bin's responses and mean shear, and counts dropped rows under the run's reasons and these:

    | Reason | The row |
    |---|---|
    | `in_no_bin` | Has bin 0 in the run |
    | `id_not_found` | Is not in the table of shapes |
    | `no_position` | Has an RA or Dec that is absent or impossible |
    | `no_shape` | Has an ellipticity that is absent, or whose modulus is 5 or more |
    | `non_finite_response`, `non_finite_weight` | Has a value that is absent or infinite |
    | `negative_weight`, `zero_weight` | Has a weight or gold weight that is not positive |

    Parameters
    ----------
    config
        The path of a YAML file, or a mapping with the same keys.
    progress
        Called with a description, the steps done and the steps in all.

    Returns
    -------
    dict
        The content of ``summary.json``.

    Raises
    ------
    InputError
        If the configuration or a file that it names is at fault, or the extra `cosmo` is lacking.
    """
    settings = load_cosmo_config(config)
    require_extra("cosmo", *EXTRA)
    with threadpool_limits(1, "blas"):
        return _run(settings, progress)


def _run(config: CosmoConfig, progress: Progress) -> CosmoSummary:
    from phenoz.commands.cosmo import tasks  # These need the extra.
    from phenoz.commands.cosmo.outputs import OUTPUTS, write_outputs

    output = Path(config.output)
    refuse_other_results(output, needs="task")
    inputs = [config.data, config.sources, config.lenses, config.covariance, config.joint_prior]
    inputs += [config.source_nz.truth, config.lens_nz.truth]
    with claim(output, OUTPUTS, inputs=[path for path in inputs if isinstance(path, str)]):
        store = Store(output / "store")
        outcome = tasks.perform(config, store, progress)
        with replacing(output, OUTPUTS) as staging:
            summary = write_outputs(outcome, staging)
        if config.task == "chain":  # A quick task must not throw away a finished chain.
            store.prune()
        return summary
