"""The commands. Each imports what it needs when it runs, so that ``--help`` is quick."""

import io
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer

import phenoz
from phenoz.errors import InputError

BAD_INPUT, NOT_USABLE = 2, 3
MOCKS = "des-y3-source, des-y6-lens, lsst-y10-source or kids-source"

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(f"phenoz {phenoz.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Redshift distributions of photometric galaxy samples, by the SOMPZ method."""


@app.command()
def init(
    files: Annotated[
        list[str],
        typer.Argument(
            help="Up to three catalogues and any lists of redshifts, in any order: files, folders "
            "or quoted globs. State a role with wide=, spectra=, deep=, injections= or redshifts=."
        ),
    ],
    output: Annotated[Path, typer.Option(help="The new file to write.")] = Path("config.yaml"),
    group: Annotated[
        list[str] | None,
        typer.Option(help="The HDF5 group or FITS extension, where a file has several tables."),
    ] = None,
    columns: Annotated[
        str | None,
        typer.Option(metavar='"NAME ..."', help="For a text table with a wrong header, or none."),
    ] = None,
) -> None:
    """Draft a commented configuration from your catalogues."""
    from phenoz.cli import display

    names = columns.replace(",", " ").split() if columns else None
    display.show_draft(phenoz.init(*files, output=output, groups=group or (), columns=names))


@app.command()
def check(config: Annotated[Path, typer.Argument(help="A YAML configuration.")]) -> None:
    """List a configuration's problems, and estimate its cost."""
    from phenoz.cli import display

    display.show_checked(phenoz.check(config), config)


@app.command()
def run(config: Annotated[Path, typer.Argument(help="A YAML configuration.")]) -> None:
    """Run every stage that a configuration asks for, resuming where it stopped.

    Exits with status 3 if the files are written but the verdict is against them.
    """
    # A run keeps linear algebra to one thread, and the others would spin as the libraries load.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from phenoz.cli import display
    from phenoz.cli.running import run_file

    with display.progress_bars() as progress:
        summary, folder = run_file(config, progress)
    display.show_summary(summary, folder)
    if not summary["verdict"]["usable"]:
        raise typer.Exit(NOT_USABLE)


@app.command()
def demo(
    name: Annotated[str, typer.Argument(help=f"The example: sdss, sdss-direct, {MOCKS}.")] = "sdss",
    output: Annotated[Path, typer.Option(help="The folder to write.")] = Path("demo"),
) -> None:
    """Write an example's catalogues and config.yaml, and run it into OUTPUT/out."""
    import pyarrow.parquet as pq

    from phenoz.cli import display
    from phenoz.commands.examples import true_means, write_demo

    with display.progress_bars() as progress:
        results = phenoz.run(write_demo(name, output, progress), progress=progress)
    z_true = pq.read_table(output / "wide.parquet", columns=["z_true"])["z_true"].to_numpy()
    display.show_summary(results.summary, results.folder, true_means(results, z_true))
    if not results.summary["verdict"]["usable"]:
        raise typer.Exit(NOT_USABLE)


@app.command()
def mock(
    name: Annotated[str, typer.Argument(help=f"The preset: {MOCKS}.")],
    folder: Annotated[Path, typer.Argument(help="The folder to write.")],
    galaxies: Annotated[
        float | None,
        typer.Option(
            min=1, max=1e11, metavar="N", help="Wide rows, such as 1e6. [default: the preset's]"
        ),
    ] = None,
    seed: Annotated[int, typer.Option(min=0, help="Fixes every file.")] = 1,
    ideal: Annotated[
        bool,
        typer.Option(
            "--ideal",
            help="No contaminants, sample variance, zero-point offsets or redshift faults.",
        ),
    ] = False,
    off: Annotated[
        list[str] | None,
        typer.Option(metavar="EFFECT", help="Switch off one effect, such as sample_variance."),
    ] = None,
    on: Annotated[
        list[str] | None,
        typer.Option(metavar="EFFECT", help="Switch on one effect, such as redshift_failures."),
    ] = None,
) -> None:
    """Write a survey with known truth, and a config.yaml that runs on it."""
    from phenoz.cli import display
    from phenoz.commands.examples import write_mock
    from phenoz.mock import Effects

    if galaxies is not None and not galaxies.is_integer():
        raise InputError(f"--galaxies must be a whole number, not {galaxies}")
    effects = (Effects.ideal() if ideal else Effects()).including(on or []).without(off or [])
    rows = None if galaxies is None else int(galaxies)
    with display.progress_bars() as progress:
        config = write_mock(
            name, folder, galaxies=rows, seed=seed, effects=effects, progress=progress
        )
    print(f"Next: phenoz run {shlex.quote(str(config))}")


@app.command()
def assign(
    run: Annotated[Path, typer.Argument(help="The output folder of a finished run.")],
    catalog: Annotated[str, typer.Argument(help="A file, a quoted glob or a folder.")],
    output: Annotated[Path, typer.Option(help="The folder to write assignments/ in.")],
    changes: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            metavar="KEY=VALUE",
            help="A key of wide: that differs for this catalogue, such as flux=flux_{band}_1p.",
        ),
    ] = None,
    compute: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY=VALUE", help="A key of compute:, such as engine=mpi."),
    ] = None,
) -> None:
    """Put a further catalogue on a finished run's wide map and bins."""
    from phenoz.cli import display
    from phenoz.config.loading import parse_changes

    settings, where = parse_changes(changes or []), parse_changes(compute or [], "--compute")
    with display.progress_bars() as progress:
        content = phenoz.assign(
            run, catalog, output=output, settings=settings, compute=where, progress=progress
        )
    display.show_assigned(content, output)


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(help="The output folders of finished runs.")],
    output: Annotated[Path, typer.Option(help="The page to write.")] = Path("compare.html"),
) -> None:
    """Set finished runs, or chains, side by side, as tables and a page."""
    from phenoz.cli import display

    display.show_comparison(phenoz.compare(runs, output=output), output)


@app.command()
def export(
    run: Annotated[Path, typer.Argument(help="The output folder of a finished run.")],
    challenge: Annotated[
        str | None,
        typer.Option(
            metavar="PREFIX", help="Write an entry to DESC's n(z) data challenge, as PREFIX_*.hdf5."
        ),
    ] = None,
    first_id: Annotated[
        int, typer.Option(min=0, max=2**62, help="For --challenge: the first row's object_id.")
    ] = 0,
    pz: Annotated[
        Path | None,
        typer.Option(metavar="FILE.hdf5", help="Write each galaxy's whole p(z), for qp."),
    ] = None,
    catalog: Annotated[
        str | None, typer.Option(help="For --pz: a further catalogue, in the wide one's place.")
    ] = None,
    changes: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="KEY=VALUE", help="For --pz: a key of wide: that differs."),
    ] = None,
    into: Annotated[
        tuple[Path, Path] | None,
        typer.Option(
            metavar="DATA COPY",
            help="Copy a sacc or twopoint file, with the run's n(z) and priors.",
        ),
    ] = None,
) -> None:
    """Write a finished run's n(z) into your data, its p(z) by galaxy, or a DESC challenge entry."""
    from phenoz.cli import display
    from phenoz.config.loading import parse_changes

    if pz is None and ((challenge is None and into is None) or catalog or changes):
        raise InputError("give --into, --challenge or --pz; --catalog and --set go with --pz")
    if into is not None:
        for number, name in enumerate(phenoz.export_into(run, *into), start=1):
            print(f"Bin {number} is {name}")
        print(f"Wrote {into[1]}")
    if challenge is not None:
        for path in phenoz.export_challenge(run, challenge, first_id=first_id):
            print(f"Wrote {path}")
    if pz is not None:
        settings = parse_changes(changes or [])
        with display.progress_bars() as progress:
            count = phenoz.export_pz(run, pz, catalog=catalog, settings=settings, progress=progress)
        print(f"Wrote {pz}, with the p(z) of {count:,} galaxies")


@app.command()
def targets(
    config: Annotated[Path, typer.Argument(help="A run's YAML configuration.")],
    count: Annotated[int, typer.Option(min=1, help="The spectra to be taken.")] = 500,
    faintest: Annotated[
        float | None, typer.Option(help="The faintest deep magnitude within reach.")
    ] = None,
    output: Annotated[Path, typer.Option(help="The new CSV file to write.")] = Path("targets.csv"),
) -> None:
    """Rank deep galaxies by how much a spectrum would shrink the errors, and predict the gain."""
    from phenoz.cli import display

    with display.progress_bars() as progress:
        found = phenoz.targets(
            config, count=count, faintest=faintest, output=output, progress=progress
        )
    display.show_targets(found, output)


@app.command()
def cosmo(config: Annotated[Path, typer.Argument(help="A YAML configuration.")]) -> None:
    """Measure or predict a two-point data vector, forecast its errors, or run a chain."""
    from phenoz.cli import display
    from phenoz.config.cosmo import load_cosmo_config

    settings = load_cosmo_config(config)
    with display.progress_bars() as progress:
        summary = phenoz.cosmo(settings, progress=progress)
    display.show_cosmology(summary, Path(settings.output))


def _keep_to_ascii_under_gforker() -> None:
    """MPICH's one-machine launcher, which sets these variables, hangs up at any other byte."""
    if {"PMI_FD", "MPI_APPNUM"} <= os.environ.keys():
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, io.TextIOWrapper):
                stream.reconfigure(encoding="ascii", errors="replace")


def main() -> None:
    """Run the command line. Bad input, or a lack of disk or memory, exits with status 2."""
    # HDF5 opens nothing where there is no flock, and phenoz never writes such a file in place.
    os.environ.setdefault("HDF5_USE_FILE_LOCKING", "FALSE")
    _keep_to_ascii_under_gforker()
    try:
        app(prog_name="phenoz")
    except (InputError, OSError) as error:
        print("error:", str(error).replace("\n", "\n       "), file=sys.stderr)
        sys.exit(BAD_INPUT)
    except MemoryError:
        print(
            "error: the memory of this machine, or the limit of its job or `ulimit -v`, is too "
            "small. Allow more, or lower compute.workers or compute.chunk_rows, or keep a part of "
            "the calibration sample with select.",
            file=sys.stderr,
        )
        sys.exit(BAD_INPUT)
