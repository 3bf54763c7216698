"""Opening a configuration's catalogues and output folder, and running it up to the estimate."""

from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from pathlib import Path

from phenoz.config.loading import ConfigLike, load_config
from phenoz.parallel import Progress
from phenoz.pipeline.clustering.measurements import check_references
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.limits import refuse_oversized
from phenoz.pipeline.products import Products
from phenoz.pipeline.provenance import Watch, named_paths
from phenoz.pipeline.sensitivities import read_analysis
from phenoz.pipeline.stages import run_stages
from phenoz.results.reading import OUTPUTS
from phenoz.runtime.folder import claim, refuse_other_results
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers, check_device, start_workers, take_role


@contextmanager
def estimated(
    config: ConfigLike, executor: Executor | None, progress: Progress
) -> Iterator[tuple[Products, Store, Workers]]:
    """Hold the output folder, and yield the estimate, reusing the stages already stored there."""
    config = load_config(config)
    take_role(config.compute, executor)
    output = Path(config.output)
    watch = Watch.begin(named_paths(config), output)
    inputs = Inputs.open(config)
    refuse_oversized(config, inputs)
    check_references(config)
    read_analysis(config)
    refuse_other_results(output, needs="bins")
    catalogs = [inputs.wide.catalog, inputs.deep, inputs.injections and inputs.injections.catalog]
    tables = [catalog.table for catalog in catalogs if catalog]
    watch = watch.with_links([*tables, *(catalog.table for catalog in inputs.redshifts)])
    with (
        claim(output, OUTPUTS, inputs=watch.files),
        start_workers(config.compute, executor, progress, output, tables) as workers,
    ):
        check_device(config.compute.device, workers)
        store = Store(output / "store", watch.require_unchanged)
        yield run_stages(config, inputs, store, workers), store, workers
