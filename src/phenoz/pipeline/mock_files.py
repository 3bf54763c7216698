"""Writing a mock's catalogues and configuration to a folder."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from phenoz.errors import InputError, did_you_mean
from phenoz.mock import PRESETS, Columns, Effects, Preset, Universe
from phenoz.mock.redshifts import MANY_BAND_SURVEYS, SPECTRA
from phenoz.pipeline.mock_config import mock_config
from phenoz.pipeline.storage.folder import writing_example
from phenoz.pipeline.workers import Progress, no_progress

#: Every name that a mock may write, the configuration first.
FILES = (
    "config.yaml",
    "wide.parquet",
    "deep.parquet",
    "injections.parquet",
    "randoms.parquet",
    "reference.parquet",
    "reference_randoms.parquet",
    f"{SPECTRA}.parquet",
    *(f"{survey.name}.parquet" for survey in MANY_BAND_SURVEYS),
)
ROW_GROUP = 100_000
ALL_EFFECTS = Effects()


def write_mock(
    preset: Preset | str,
    folder: Path,
    *,
    galaxies: int | None = None,
    seed: int = 1,
    effects: Effects = ALL_EFFECTS,
    progress: Progress | None = None,
) -> Path:
    """Write a mock in `folder`, in place of any earlier one, and return its configuration's path.

    Parameters
    ----------
    preset
        A preset or its name.
    galaxies
        The rows of the wide catalogue; by default, the preset's.
    """
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise InputError(
                f'there is no mock "{preset}".{did_you_mean(preset, PRESETS)} '
                f"The mocks: {', '.join(PRESETS)}."
            )
        preset = PRESETS[preset]
    if galaxies is not None:
        preset = replace(preset, galaxies=galaxies)
    universe, folder = Universe(preset, seed, effects), Path(folder)
    with writing_example(folder, FILES, mock_config(universe)) as staging:
        if preset.wide.lens:
            write_randoms(universe, staging, progress or no_progress)
        write_catalogs(universe, staging, progress or no_progress)
    return folder / FILES[0]


def write_catalogs(universe: Universe, folder: Path, progress: Progress = no_progress) -> None:
    """Write the catalogues in a folder that the caller has claimed."""
    preset = universe.preset
    whole = {"deep": universe.deep, **universe.redshifts}
    if universe.reference_survey:
        whole |= {"reference": universe.reference, "reference_randoms": universe.reference_randoms}
    for name, catalog in whole.items():
        pq.write_table(pa.table(catalog), folder / f"{name}.parquet")
    injected = preset.deep_galaxies * preset.injections
    for name, description, blocks, total in (
        ("injections", "Injecting deep galaxies", universe.injection_blocks(), injected),
        ("wide", "Drawing wide galaxies", universe.wide_blocks(), preset.galaxies),
    ):
        _write_blocks(blocks, folder / f"{name}.parquet", description, total, progress)


def write_randoms(universe: Universe, folder: Path, progress: Progress = no_progress) -> None:
    """Write the random points of the wide tiles in a folder that the caller has claimed."""
    total = universe.preset.randoms * universe.preset.galaxies
    path = folder / "randoms.parquet"
    _write_blocks(universe.random_blocks(), path, "Drawing random points", total, progress)


def _write_blocks(
    blocks: Iterable[Columns], path: Path, description: str, total: int, progress: Progress
) -> None:
    progress(description, 0, total)
    groups, done = _row_groups(blocks), 0
    first = next(groups)
    with pq.ParquetWriter(path, first.schema, use_dictionary=False) as out:
        for group in chain([first], groups):
            out.write_table(group)
            done += len(group)
            progress(description, done, total)


def _row_groups(blocks: Iterable[Columns]) -> Iterator[pa.Table]:
    held = None
    for block in map(pa.table, blocks):
        held = block if held is None else pa.concat_tables([held, block])
        while len(held) >= ROW_GROUP:
            yield held.slice(0, ROW_GROUP)
            held = held.slice(ROW_GROUP)
    if held is not None and len(held):
        yield held
