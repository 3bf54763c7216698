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
