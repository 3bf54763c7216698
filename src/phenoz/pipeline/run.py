"""A whole run: from a configuration to the files in its output folder."""

from concurrent.futures import Executor
from pathlib import Path

from phenoz.config.loading import ConfigLike
from phenoz.parallel import Progress, no_progress
from phenoz.pipeline.diagnosis import diagnose
from phenoz.pipeline.findings import find
from phenoz.pipeline.job import estimated
from phenoz.pipeline.outputs.writing import write_results
from phenoz.results.reading import OUTPUTS, Results
from phenoz.runtime.folder import replacing


def run(
    config: ConfigLike, *, executor: Executor | None = None, progress: Progress = no_progress
) -> Results:
    """Run every stage that the configuration asks for, reusing those already done.

    Parameters
    ----------
    config
        The path of a YAML file, or a mapping with the same keys.
    executor
        Runs the tasks, in place of local threads. Set ``compute.workers`` to its size.
    progress
        Called with a description, the tasks done and the tasks in all.
    """
    with estimated(config, executor, progress) as (products, store, workers):
        diagnoses = diagnose(products, store, workers)
        findings = find(products, store, workers)
        output = Path(products.config.output)
        with replacing(output, OUTPUTS) as staging:
            write_results(products, diagnoses, findings, workers, staging)
            store.require_unchanged()
        store.prune()
        return Results.open(output)
