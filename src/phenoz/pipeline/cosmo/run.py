"""``phenoz cosmo``: from a configuration to the files in its output folder."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_limits

from phenoz.errors import require_extra
from phenoz.pipeline.config.schema import ComputeConfig
from phenoz.pipeline.cosmo.config import CosmoConfig, load_cosmo_config
from phenoz.pipeline.storage.files import claim, refuse_other_results, replacing
from phenoz.pipeline.storage.store import Store
from phenoz.pipeline.workers import Progress, no_progress

EXTRA = ("camb", "fastpt", "nautilus", "platformdirs", "sacc")


def cosmo(
    config: Mapping[str, Any] | str | PathLike[str], *, progress: Progress = no_progress
) -> dict[str, Any]:
    """Do the configured task, and return the content of its ``summary.json``.

    `config` is the path of a YAML file, or a mapping with the same keys.
    """
    settings = load_cosmo_config(config)
    require_extra("cosmo", *EXTRA)
    with threadpool_limits(1, "blas"):
        return _run(settings, progress)


def _run(config: CosmoConfig, progress: Progress) -> dict[str, Any]:
    # These need the extra.
    from phenoz.export.twopoint import read_twopoint
    from phenoz.pipeline.cosmo import tasks
    from phenoz.pipeline.cosmo.analysis import Analysis
    from phenoz.pipeline.cosmo.data import prepared
    from phenoz.pipeline.cosmo.measure import measure
    from phenoz.pipeline.cosmo.outputs import OUTPUTS, write_outputs

    output, measured = Path(config.output), None
    refuse_other_results(output, needs="task")
    inputs = [config.data, config.sources, config.lenses, config.covariance]
    with claim(output, OUTPUTS, inputs=[path for path in inputs if isinstance(path, str)]):
        if config.measure is not None:
            measured = measure(
                config.measure, threads=ComputeConfig().worker_count, progress=progress
            )
        data = measured.data if measured else prepared(config, read_twopoint(str(config.data)))
        analysis, store = (
            Analysis.of(config, data, measured.survey if measured else None),
            Store(output / "store"),
        )
        if config.synthetic or config.task == "forecast":
            theory = analysis.theory(analysis.fiducial, cut=False)
            analysis = analysis.with_values(theory.predict(analysis.fiducial)[0])
        analysis = analysis.with_covariance_at(analysis.fiducial, store, progress)

        if config.task == "chain":
            outcome = tasks.chain(analysis, store, progress)
        elif config.task == "forecast":
            outcome = tasks.forecast(analysis, progress)
        elif measured:
            outcome = tasks.Outcome(
                analysis, analysis.fiducial, summary={"measurement": measured.summary}
            )
        else:
            outcome = tasks.predict(analysis)
        with replacing(output, OUTPUTS) as staging:
            summary = write_outputs(outcome, staging)
        if config.task == "chain":  # A quick task must not throw away a finished chain.
            store.prune()
        return summary
