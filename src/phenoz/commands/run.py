"""`phenoz.run`, and the functions that take a run as far as its estimate.

`phenoz.pipeline.stages` has the order of the stages themselves.
"""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration.map_pairs import CalibratedPair
from phenoz.catalog.columns import Array
from phenoz.catalog.fingerprints import digesting
from phenoz.config.loading import YAML_SUFFIXES, ConfigLike
from phenoz.config.schema import Config
from phenoz.errors import InputError
from phenoz.parallel import Progress, core_count, no_progress
from phenoz.pipeline.draws import model_maker
from phenoz.pipeline.forecasting import bin_importance, run_forecast
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.left_out import leave_each_out
from phenoz.pipeline.painting import Painter
from phenoz.pipeline.preflight import load_run, open_run
from phenoz.pipeline.provenance import Watch, named_paths
from phenoz.pipeline.stages import (
    Estimate,
    add_errors,
    diagnose_pairs,
    estimate_nz,
    score_and_compress,
)
from phenoz.pipeline.writing import begin_report, error_drawings, write_results
from phenoz.results.assignments import read_ids
from phenoz.results.reading import OUTPUTS, Results
from phenoz.runtime.disk import atomic, naming_full_disk
from phenoz.runtime.folder import LEDGER, claim, replacing
from phenoz.runtime.job_notes import ORIGIN, note_digests, note_origin, recall_digests
from phenoz.runtime.receipt import Request
from phenoz.runtime.second_process import SecondProcess
from phenoz.runtime.store import Store
from phenoz.runtime.workers import Workers, check_device, start_workers, take_role
from phenoz.seeds import Stream, stream_seed
from phenoz.uncertainty.ensemble import checked_numbers
from phenoz.uncertainty.response import fix_bins
from phenoz.uncertainty.targets import Plan, plan_targets

#: A run from Python with more wide rows than this lasts long enough to gain by a second process.
SECOND_PROCESS_ROWS = 5_000_000


@dataclass(frozen=True, eq=False)
class Targets:
    """Galaxies to take spectra of, and what the spectra would gain.

    Attributes
    ----------
    table
        A row for each galaxy, best first.
    error_before, error_after
        Shape (bins,): each mean's error from shot noise and sample variance, now and with them all.
    """

    table: pa.Table
    error_before: FloatArray
    error_after: FloatArray


def run(
    config: ConfigLike, *, executor: Executor | None = None, progress: Progress = no_progress
) -> Results:
    """Run every stage that the configuration asks for, reusing those already done.

    Parameters
    ----------
    config
        The path of a YAML file, or a mapping with the same keys. In a mapping, ``table`` may stand
        for any catalogue's ``path``. With ``output`` None, nothing is left on the disk.
    executor
        Runs the tasks, in place of local threads. Set ``compute.workers`` to its size.
    progress
        Called with a description, the tasks done and the tasks in all.

    Returns
    -------
    Results
        The n(z), its errors and its checks, as the output folder holds them. They are returned
        whatever the verdict: see ``summary["verdict"]["usable"]``.

    Raises
    ------
    InputError
        With every problem of the keys and columns, before any work.

    Notes
    -----
    With ``output`` None, the run works in a temporary folder under ``TMPDIR``, which it deletes.
    The results are then in memory, and `compare` takes them. There is no report, export or stage to
    resume from, and `assign` and `cosmo` need a folder.

    On a cluster, large values that tasks share, such as the deep sample, are written under
    ``.phenoz/shared`` in the output folder for each step, and deleted after it. A worker's own
    memory grows with ``compute.chunk_rows`` and the deep sample, and not with the wide sample.

    Each stage, and each figure, is stored under a key made from its arguments and from the code
    that it imports, without comments. So a rerun redoes only what changed. If nothing has, the
    command ``phenoz run`` only prints the results again. It knows this from
    ``.phenoz/receipt.json``, a digest of the configuration, the code, the libraries' versions and
    the files' stamps. Runs from Python, on a cluster, with ``tomography.from_run``, or with a
    survey or model in a file of its own, always go through their stages.

    An input's fingerprint is a digest of its whole content, from a CRC-32 of each megabyte, so a
    catalogue may be copied or moved and keep its stages. The first run reads every byte for this.
    Later runs trust the digest while the file's stamp is unchanged: its inode, size, times of
    modification and of status change, and three 64 kB samples. Any edit changes the stamp, even
    under ``cp -p``. If a changed file gives the same galaxies, the later stages are kept. Commands
    that take a finished run look for its inputs where they were, or where they would be had they
    been moved together with the output folder.

    A run that is killed, or that fills the disk or reaches ``ulimit -f``, resumes from its finished
    stages and chunks, and gives the same results. Earlier results stay until the new ones are
    wholly on the disk. If it stops while moving them in, there is no ``summary.json`` until it is
    repeated. Damaged stages in ``store/`` are made again. ``assignments/`` holds hard links to the
    files there where it can, so it takes no more space.

    A run stops if an input changes or appears while it works. It is refused if another job holds
    the folder, if an input lies under one of its outputs' names, or if the folder holds tables of
    a folder that it reads. It is also refused while a file of yours, or one of its own that you
    have edited, has the name of an output. Your other files in the folder are left alone.
    """
    return run_job(config, executor, progress, None, None)


def run_job(
    config: ConfigLike,
    executor: Executor | None,
    progress: Progress,
    second: SecondProcess | None,
    request: Request | None,
) -> Results:
    """Do as `run`, sharing the figures with any `second` process, and meeting any `request`."""
    with _job(config, executor, progress) as (settings, inputs, store, workers):
        output = store.folder.parent
        large = settings.report and inputs.wide.catalog.table.n_rows > SECOND_PROCESS_ROWS
        starts = second is None and large and workers.threads > 1
        with (
            SecondProcess() if starts else nullcontext(second) as second,
            Painter(store, second) as painter,
        ):
            estimate = estimate_nz(settings, inputs, store, workers)
            early = begin_report(settings, inputs, estimate, painter)
            diagnoses = diagnose_pairs(settings, estimate, store, workers)
            deep, pairs, mean = estimate.deep, estimate.pairs, estimate.nz.mean
            left_out = leave_each_out(settings, inputs.deep, deep, pairs, mean, store, workers)
            final = add_errors(settings, inputs, estimate, store, workers)
            if early is not None:
                painter.begin(error_drawings(final))
            final = score_and_compress(settings, inputs, estimate, final, store, workers)
            with replacing(output, OUTPUTS) as staging:
                found = estimate, diagnoses, left_out, final
                write_results(staging, settings, inputs, *found, workers, painter, early)
                store.require_unchanged()
                note_origin(output, settings.origin.folder)
        store.prune()
        if request is not None:
            _write_receipt(request, settings, inputs, store)
        return (Results.in_memory if settings.output is None else Results.open)(output)


def calibrated_pairs(config: ConfigLike) -> list[CalibratedPair]:
    """Take a run as far as its estimate, and return what the functions on arrays take.

    Parameters
    ----------
    config
        As for `run`, whose finished stages are reused. No result is written.

    Returns
    -------
    list of phenoz.calibration.CalibratedPair
        One for the source bins, or one for each lens bin, before any smoothing or pile-up.
    """
    with _job(config, None, no_progress) as job:
        return estimate_nz(*job).pairs


def realizations(config: ConfigLike, numbers: Sequence[int]) -> FloatArray:
    """Make any of a run's photometric draws again, from its seed and the draws' numbers.

    Parameters
    ----------
    config
        As for `run`, whose finished stages are reused.
    numbers
        The draws, counted from 0. They may lie beyond the configured number.

    Returns
    -------
    FloatArray
        Shape (draws, bins, n_z): the probability in each redshift interval.
    """
    wanted = checked_numbers(numbers)
    with _job(config, None, no_progress) as (settings, inputs, store, workers):
        if not settings.uncertainty.realizations:
            raise InputError("uncertainty.realizations is 0, so this run has no draws")
        estimate = estimate_nz(settings, inputs, store, workers)
        make_model = model_maker(
            settings, estimate.deep, estimate.pairs, estimate.postprocessed, estimate.offsets
        )
        return make_model(map=workers.mapper("Modelling the errors")).draws(wanted)


def targets(
    config: ConfigLike,
    *,
    count: int = 500,
    faintest: float | None = None,
    output: str | PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> Targets:
    """Rank the deep galaxies without redshifts by how much a spectrum would shrink the errors.

    In a direct run the candidates are the wide galaxies, or a fair part of a large sample. With a
    ``survey``, each bin counts by what its mean does to that survey's S8, w and wa.

    Each galaxy is ranked by how much it would lower the shot noise on the means, over 1 + z, once
    those before it have been observed. Targets that have already failed are left out. In a direct
    run, galaxies that have spectra are left out only if ``wide`` and ``spectra`` read one table,
    and the new spectra are taken to be spread over the survey, with no sample variance of their
    own.

    The list has each galaxy's ``rank`` and ``row``, and its ``id``, ``ra``, ``dec``, ``field`` and
    ``magnitude`` where they are known. ``bin`` is the bin that it helps most, and ``gain`` is the
    share of that bin's variance that it removes. In the CSV file, text that a spreadsheet would run
    as a formula, such as ``=A1``, gets an apostrophe before it. The returned table has the text
    unchanged.

    Parameters
    ----------
    config
        As for `run`, whose finished stages are reused.
    count
        The spectra to be taken.
    faintest
        The faintest magnitude within reach, in ``deep.magnitude_band``.
    output
        A new CSV file to write the list to.
    progress
        As for `run`.

    Returns
    -------
    Targets
        The list as its ``table``, and each mean's ``error_before`` and ``error_after``.
    """
    if count < 1:
        raise InputError(f"must be at least 1, not {count}", key="count")
    if output is not None and Path(output).suffix.lower() != ".csv":
        raise InputError(f"the list is written as CSV, so {output} must end in .csv", key="output")
    if output is not None and Path(output).exists():
        raise InputError(f"{output} exists, and may be in use. Name another file.", key="output")
    with _job(config, None, progress) as (settings, inputs, store, workers):
        has_magnitudes = inputs.deep.catalog.zero_point is not None
        if faintest is not None and not has_magnitudes:
            raise InputError(
                "a limit in magnitude needs it", key=f"{settings.calibrators.key}.zero_point"
            )
        estimate = estimate_nz(settings, inputs, store, workers)
        plan = _plan(estimate, settings, inputs, count, faintest)
        columns = _identities(estimate, settings, plan.galaxies)
    magnitude = estimate.deep.sources.magnitude[plan.galaxies].round(3)
    table = _target_table(columns | {"magnitude": magnitude if has_magnitudes else None}, plan)
    if output is not None:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with naming_full_disk(Path(output).parent), atomic(Path(output)) as partial:
            pyarrow.csv.write_csv(_without_formulas(table), partial)
    return Targets(table, np.sqrt(plan.before), np.sqrt(plan.after))


@contextmanager
def _job(
    source: ConfigLike, executor: Executor | None, progress: Progress
) -> Iterator[tuple[Config, Inputs, Store, Workers]]:
    """Check a configuration, open its catalogues, hold its output folder and start its workers."""
    config = load_run(source)
    take_role(config.compute, executor)
    with ExitStack() as stack:
        output = Path(config.output or stack.enter_context(TemporaryDirectory(prefix="phenoz-")))
        watch = Watch.begin(named_paths(config), output)
        inputs = open_run(config)
        watch = watch.with_links(inputs.tables)
        stack.enter_context(claim(output, OUTPUTS, inputs=watch.files))
        tables = [catalog.table for catalog in inputs.catalogs]
        workers = stack.enter_context(
            start_workers(config.compute, executor, progress, output, tables)
        )
        check_device(config.compute.device, workers)

        def begin_digests() -> Callable[[], None]:
            recall_digests(output)
            threads = min(config.compute.worker_count, core_count())
            wide, spare = watch.statuses.get("wide.path", ()), max(threads - 1, 1)
            finish = stack.enter_context(digesting(wide, spare))

            def wait() -> None:
                finish(progress)
                note_digests(output, watch.files, threads, progress)

            return wait

        store = Store(output / "store", watch.require_unchanged, begin_digests)
        yield config, inputs, store, workers


def _write_receipt(request: Request, config: Config, inputs: Inputs, store: Store) -> None:
    """Another run's results, or a survey's or model's file, may lead to files that none watches."""
    patterns = [path for path in config.origin.written if path != config.output]
    if config.tomography.from_run or any(path.endswith(YAML_SUFFIXES) for path in patterns):
        return
    files = [path for table in inputs.tables for source in table.sources for path in source.paths()]
    names = *OUTPUTS, store.folder.name, str(LEDGER), str(ORIGIN)
    request.write_receipt(store.folder.parent, patterns, files, names, store.require_unchanged)


def _plan(
    estimate: Estimate, config: Config, inputs: Inputs, count: int, faintest: float | None
) -> Plan:
    eligible = np.isnan(estimate.deep.point) & ~estimate.deep.targeted.any(axis=1)
    if (wide_rows := estimate.deep.wide_rows) is not None:
        spectra, section = estimate.deep.galaxies.row[: -len(wide_rows)], config.calibrators
        one_table = (section.path, section.group) == (config.wide.path, config.wide.group)
        eligible[: len(spectra)] = False
        eligible[len(spectra) :] &= ~np.isin(wide_rows, spectra if one_table else [])
    if faintest is not None:
        eligible &= estimate.deep.sources.magnitude < faintest
    if not eligible.any():
        limit = "" if faintest is None else f" and is brighter than {faintest:g}"
        raise InputError(f"no galaxy in use lacks a redshift{limit}")
    fixed = fix_bins(estimate.pairs, estimate.deep.areas, config.calibrators.galaxy_bias)
    responses = [response for bins in fixed for response in bins.mean_responses()]
    rng = np.random.default_rng(stream_seed(config.seed, Stream.TARGETS))
    importance, is_lens = None, config.sample_kind.is_lens
    if inputs.survey is not None:
        forecast = run_forecast(inputs.survey, estimate.nz, estimate.wide, is_lens=is_lens)
        importance = bin_importance(forecast)
    return plan_targets(responses, eligible, count, rng, importance)


def _identities(estimate: Estimate, config: Config, galaxies: IntArray) -> dict[str, Array | None]:
    """Return what finds some `galaxies` of the calibration sample in the user's catalogue."""
    deep = estimate.deep
    if deep.wide_rows is not None:
        row = deep.wide_rows[galaxies - len(deep.galaxies)]  # They are the sample's last.
        return {"row": row, "id": read_ids(estimate.wide.parts, row) if config.wide.id else None}
    chosen, sources = deep.galaxies.take(galaxies), deep.sources
    field = np.array(sources.field_names)[sources.field[galaxies]]
    columns = {"row": chosen.row, "id": chosen.id, "ra": chosen.ra, "dec": chosen.dec}
    return columns | {"field": field if config.calibrators.field else None}


def _without_formulas(table: pa.Table) -> pa.Table:
    """Put an apostrophe before text that a spreadsheet would run. A signed number is harmless."""

    def as_text(column: pa.ChunkedArray) -> pa.ChunkedArray:
        if not pa.types.is_string(column.type):
            return column
        marked = pc.replace_substring_regex(column, r"^(\s*[-=+@])", r"'\1", max_replacements=1)
        return pc.if_else(pc.match_substring_regex(column, r"^[-+][0-9.]+$"), column, marked)

    return pa.table(list(map(as_text, table.columns)), names=table.column_names)


def _target_table(columns: dict[str, Array | None], plan: Plan) -> pa.Table:
    relative = plan.gain / np.maximum(plan.before, 1e-300)
    gains = {"bin": relative.argmax(axis=1) + 1, "gain": relative.max(axis=1)}
    listed = {"rank": np.arange(len(relative)) + 1, **columns, **gains}
    return pa.table({name: values for name, values in listed.items() if values is not None})
