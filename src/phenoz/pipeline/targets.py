"""Ranking a run's deep galaxies as targets for spectra."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from numpy.typing import ArrayLike

from phenoz.arrays import FloatArray
from phenoz.config.loading import ConfigLike
from phenoz.errors import InputError
from phenoz.parallel import Progress, no_progress
from phenoz.pipeline.deep.redshift_catalogs import DEC, RA
from phenoz.pipeline.job import estimated
from phenoz.pipeline.products import Products
from phenoz.runtime.disk import atomic
from phenoz.seeds import Stream, stream_seed
from phenoz.uncertainty.targets import Plan, plan_targets


@dataclass(frozen=True, eq=False)
class Targets:
    """The list, and each mean's error from shot noise and sample variance, without it and with."""

    table: pa.Table
    error_before: FloatArray
    error_after: FloatArray


def targets(
    config: ConfigLike,
    *,
    count: int = 500,
    faintest: float | None = None,
    output: str | PathLike[str] | None = None,
    progress: Progress = no_progress,
) -> Targets:
    """Choose `count` deep galaxies without redshifts, and write them to the new CSV file `output`.

    `faintest` limits them in ``deep.magnitude_band``.
    """
    if count < 1:
        raise InputError(f"must be at least 1, not {count}", key="count")
    if output is not None and Path(output).suffix.lower() != ".csv":
        raise InputError(f"the list is written as CSV, so {output} must end in .csv", key="output")
    if output is not None and Path(output).exists():
        raise InputError(f"{output} exists, and may be in use. Name another file.", key="output")
    with estimated(config, None, progress) as (products, _, _):
        eligible = np.isnan(products.deep.point)
        if faintest is not None:
            if products.inputs.deep.zero_point is None:
                raise InputError("a limit in magnitude needs it", key="deep.zero_point")
            eligible &= products.deep.candidates.magnitude < faintest
        if not eligible.any():
            limit = "" if faintest is None else f" and is brighter than {faintest:g}"
            raise InputError(f"no deep galaxy in use lacks a redshift{limit}")
        responses = [r for bins in products.fixed_bins() for r in bins.mean_responses()]
        plan = plan_targets(
            responses,
            eligible,
            count,
            np.random.default_rng(stream_seed(products.config.seed, Stream.TARGETS)),
        )
        table = _table(products, plan)
    if output is not None:
        Path(output).parent.mkdir(parents=True, exist_ok=True)
        with atomic(Path(output)) as partial:
            pyarrow.csv.write_csv(table, partial)
    return Targets(table, np.sqrt(plan.before), np.sqrt(plan.after))


def _table(products: Products, plan: Plan) -> pa.Table:
    chosen, candidates = products.deep.deep.take(plan.galaxies), products.deep.candidates
    columns: dict[str, ArrayLike] = {"rank": np.arange(len(chosen)) + 1, "row": chosen.row}
    columns |= {} if chosen.id is None else {"id": chosen.id}
    columns |= {
        name: chosen.extra[key] for name, key in (("ra", RA), ("dec", DEC)) if key in chosen.extra
    }
    if products.config.deep.field is not None:
        columns["field"] = np.array(list(products.config.deep.areas))[
            candidates.field[plan.galaxies]
        ]
    if products.inputs.deep.zero_point is not None:
        columns["magnitude"] = candidates.magnitude[plan.galaxies].round(3)
    relative = plan.gain / np.maximum(plan.before, 1e-300)
    return pa.table(columns | {"bin": relative.argmax(axis=1) + 1, "gain": relative.max(axis=1)})
