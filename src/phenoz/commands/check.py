"""``phenoz check``: from a configuration to all its problems, or to what it would cost."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from phenoz.calibration.redshifts import HIGHEST_REDSHIFT
from phenoz.catalog import Galaxies, Table, as_numbers
from phenoz.catalog.catalog import sample_windows
from phenoz.catalog.columns import Array
from phenoz.catalog.matching import NO_MATCH, find_ids, refuse_repeated_ids
from phenoz.commands.cosmo.main import EXTRA
from phenoz.commands.cosmo.measure import open_samples
from phenoz.commands.cost import Cost, estimate_cost, measure_sizes, shortages
from phenoz.config.cosmo import COSMO_PATH_KEYS, CosmoConfig, is_for_cosmology
from phenoz.config.loading import ConfigLike, read_source, validate
from phenoz.config.options import ComputeConfig
from phenoz.config.samples import InjectionConfig
from phenoz.config.schema import Config
from phenoz.errors import InputError, Problems, did_you_mean, require_extra
from phenoz.parallel import no_progress
from phenoz.pipeline.injections import DEEP_ID
from phenoz.pipeline.inputs import Inputs
from phenoz.pipeline.preflight import load_run, open_run
from phenoz.pipeline.redshift_catalogs import MIN_VARYING, RedshiftCatalog, refuse_one_value
from phenoz.pipeline.sensitivities import lacking_extra
from phenoz.pipeline.stages import read_samples
from phenoz.runtime.folder import check_output
from phenoz.runtime.workers import start_workers

#: Catalogues of no more rows than this, in all, are read whole.
REHEARSED_ROWS = 1_500_000
#: A single column of IDs or redshifts is read whole up to this many rows.
COLUMN_ROWS = 10_000_000


@dataclass(frozen=True)
class Checked:
    """A configuration in which no problem was found.

    Attributes
    ----------
    command
        ``"run"`` or ``"cosmo"``, whichever it is for.
    rows, cost
        For a run, each catalogue's rows before any cut, and the estimated time, memory and disk.
    notes
        What the user should know before starting.
    """

    command: str
    rows: dict[str, int] = field(default_factory=dict)
    cost: Cost | None = None
    notes: list[str] = field(default_factory=list)


def check(config: ConfigLike) -> Checked:
    """Check a configuration of `run` or `cosmo` and its files, without writing anything.

    Parameters
    ----------
    config
        The path of a YAML file, or a mapping with the same keys.

    Returns
    -------
    Checked
        Which command it is for and, for a run, its rows and what it will cost.

    Raises
    ------
    InputError
        With every problem found, a line for each. The catalogues' rows are checked once their
        keys and columns are sound.

    Notes
    -----
    It works in four rounds, each of which waits until those before it find nothing.

    1. The keys, and each catalogue's files and columns.
    2. Rules across keys, the reference samples, the Jacobian, the output folder, the extras and the
       GPU. `run` lists the same problems, up to here.
    3. Repeated deep IDs, injections that match nothing, and redshifts of one value.
    4. The refusals of a run that need no map, such as injections in other units, if there are up to
       1.5 million rows in all.

    It takes seconds, except that a text file is scanned whole. The cost leaves out clustering
    redshifts. Its rates were fitted to runs on two cores of an AMD EPYC, so expect a factor of two
    elsewhere. If only a column can say how many bins there are, it assumes four.

    These inputs cannot give a valid answer, so a run refuses them:

    - a file that is empty or truncated. Plain text that is cut at the end of a row, or within its
      last value, cannot be told from a whole table;
    - an ID that is on two selected rows of the deep catalogue;
    - injections or redshifts whose IDs match no deep galaxy, or whose IDs or positions tie them to
      unrelated galaxies;
    - injections in other flux units or of another depth, or with two bands whose colour is the
      opposite of the wide sample's, or whose shares of the cells differ from the wide sample's by
      over 110%. ``injections.check_photometry: false`` goes on regardless. `assign` holds a further
      catalogue to the same tests, unless it is given ``--set check_photometry=false``;
    - injections that hold only detections, with no count of the times injected;
    - spectra in other bands, or with hardly any overlap in magnitude and colour;
    - redshifts whose positions mostly lie just outside the matching radius;
    - a redshift column that holds one value, whole numbers or velocities, or is unrelated to the
      galaxies' colours;
    - a marker of failure, such as 0, that stands for over 1% of a catalogue's redshifts;
    - whole p(z) whose means are off from their galaxies' point redshifts by over 0.1 (1 + z).

    The wide sample is streamed, so it may have any number of rows. The other limits are:

    - 2 × 10⁹ selected rows in the deep catalogue, the injections or a redshift catalogue. They
      must also fit in the memory of the machine or batch job, at 48 bytes a row and 32 more for
      each band, which is the least that a run needs;
    - 512 cells on a side of a map. A map of over 16,384 cells needs as many rows in its catalogue;
    - 1,000,000 files in one catalogue, and 256 bands;
    - 64 tomographic bins, 64 redshift catalogues, 8 columns of regions and 8 reference samples;
    - 1 MB for a configuration, 64 MiB for a response table, 500 MB for a file of
      cross-correlations or image simulations, and 2 GB for a Jacobian.
    """
    if not isinstance(config, Config) and is_for_cosmology(read_source(config)[0]):
        _check_cosmology(read_source(config, COSMO_PATH_KEYS)[0])
        return Checked("cosmo")
    settings = load_run(config)
    inputs = open_run(settings)
    _check_rows(settings, inputs)
    notes = []
    rows = {table.key: table.n_rows for table in inputs.tables}
    if sum(rows.values()) <= REHEARSED_ROWS:
        _rehearse(settings, inputs)
    else:
        notes.append("The catalogues are large, so the run will be the first to compare them.")
    if reason := settings.modes and lacking_extra(settings.modes):
        notes.append(f"The modes will be skipped. {reason}")
    if settings.clustering:
        notes.append("The estimates leave out the clustering redshifts.")
    cost = estimate_cost(measure_sizes(settings, inputs))
    return Checked("run", rows, cost, notes + shortages(cost, settings.output))


def _check_rows(config: Config, inputs: Inputs) -> None:
    """List the faults of the IDs and redshifts, but none that a run would accept."""
    problems = Problems()
    with problems.collecting():
        deep = Galaxies.concatenate(
            map(inputs.deep.catalog.read, sample_windows(inputs.deep.catalog.table.n_rows))
        )
        if deep.id is not None:
            refuse_repeated_ids(deep.id, f"{inputs.deep.key}.id")
    with problems.collecting():
        _refuse_unmatched(config, inputs)
    for catalog in inputs.deep.redshifts:
        with problems.collecting():
            _refuse_constant(catalog)
    problems.raise_any()


def _column(table: Table, text: str, key: str) -> Array | None:
    return table.read_all({key: text})[1][key] if table.n_rows <= COLUMN_ROWS else None


def _refuse_unmatched(config: Config, inputs: Inputs) -> None:
    settings = config.injections
    if not (isinstance(settings, InjectionConfig) and settings.deep_id and config.calibrators.id):
        return
    assert inputs.injections is not None
    known = _column(inputs.deep.catalog.table, config.calibrators.id, "deep.id")
    wanted = _column(inputs.injections.reader.catalog.table, settings.deep_id, DEEP_ID)
    if known is None or wanted is None or not (len(known) and len(wanted)):
        return
    if np.all(find_ids(wanted, np.unique(known, axis=None), keys=(DEEP_ID, "deep.id")) == NO_MATCH):
        raise InputError(
            f'no value of "{settings.deep_id}", such as {wanted[0]}, is a deep.id, '
            f"such as {known[0]}. Name two columns that number the galaxies in the same way.",
            key=DEEP_ID,
        )


def _refuse_constant(catalog: RedshiftCatalog) -> None:
    values = _column(catalog.table, catalog.settings.redshift, catalog.z_key)
    if values is not None:
        z = as_numbers(values, what=catalog.z_key)
        if len(z := z[(z >= 0) & (z < HIGHEST_REDSHIFT)]) >= MIN_VARYING:
            refuse_one_value(z, catalog.z_key)


def _rehearse(config: Config, inputs: Inputs) -> None:
    """Read and compare the catalogues as a run does before it trains any map."""
    compute = ComputeConfig(chunk_rows=config.compute.chunk_rows)
    with start_workers(compute, None, no_progress) as workers:
        read_samples(config, inputs, None, workers)


def _check_cosmology(content: dict[str, Any]) -> None:
    """List the faults of the keys and the absent files or, if there are none, of the analysis."""
    problems, config, files = Problems(), None, _named_files(content)
    with problems.collecting():
        config = validate(CosmoConfig, content, Path.cwd(), COSMO_PATH_KEYS)
    for key, path in files.items():
        with problems.collecting():
            _require_file(path, key)
    with problems.collecting():
        require_extra("cosmo", *EXTRA)
        from phenoz.commands.cosmo import tasks  # These need the extra.
        from phenoz.commands.cosmo.outputs import OUTPUTS

        if config is not None:
            with problems.collecting():
                check_output(Path(config.output), OUTPUTS, files.values(), needs="task")
            if config.measure is not None:
                open_samples(config.measure)
            if all(path.exists() for path in files.values()):
                tasks.plan(config)
    problems.raise_any()


def _named_files(content: dict[str, object]) -> dict[str, Path]:
    named = {
        key: content.get(key) for key in ("data", "sources", "lenses", "covariance", "joint_prior")
    }
    for key in ("source_nz", "lens_nz"):
        if isinstance(section := content.get(key), dict):
            named[f"{key}.truth"] = section.get("truth")
    return {key: Path(path) for key, path in named.items() if isinstance(path, str)}


def _require_file(path: Path, key: str) -> None:
    if not path.exists():
        hint = did_you_mean(path.name, (other.name for other in path.parent.glob("*")))
        raise InputError(f"{path} does not exist.{hint}", key=key)
