"""Writers of small catalogues in every format, and short ways to open them."""

import bz2
import gzip
from dataclasses import dataclass

import h5py
import numpy as np
import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
from astropy.table import Table as AstropyTable

from phenoz.catalog import Catalog, CatalogSettings, Table, TableSettings
from phenoz.catalog.catalog import FurtherColumn
from phenoz.catalog.galaxies import Galaxies

FLUXES = {"bands": ["g", "r"], "flux": "f_{band}", "flux_err": "e_{band}"}
MAGNITUDES = {"bands": ["g", "r"], "mag": "f_{band}", "mag_err": "e_{band}"}


def galaxy_columns(n, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "id": 2**62 + 1 + np.arange(n),
        "f_g": rng.normal(300, 400, n),
        "e_g": rng.uniform(20, 60, n),
        "f_r": rng.lognormal(6, 1, n),
        "e_r": rng.uniform(20, 60, n),
    }


def _astropy(form, **options):
    return lambda path, columns: AstropyTable(columns).write(
        path, format=form, overwrite=True, **options
    )


def _hdf5(group):
    def write(path, columns):
        with h5py.File(path, "w") as file:
            for name, values in columns.items():
                values = np.asarray(values)
                text = values.dtype.kind == "U"
                file[group + name] = values.astype(h5py.string_dtype()) if text else values

    return write


def _hdf5_records(path, columns):
    with h5py.File(path, "w") as file:
        AstropyTable(columns).write(file, path="table", serialize_meta=True)


def _compressed(write, library=gzip):
    def write_compressed(path, columns):
        write(path, columns)
        path.write_bytes(library.compress(path.read_bytes(), compresslevel=1))

    return write_compressed


def _arrow(write, **options):
    def write_arrow(path, columns):
        arrays = {
            name: pa.array(list(values) if np.ndim(values) > 1 else values)
            for name, values in columns.items()
        }
        write(pa.table(arrays), path, **options)

    return write_arrow


def _numpy(save):
    def write_numpy(path, columns):
        with path.open("wb") as stream:
            save(stream, columns)

    return write_numpy


WRITERS = {
    "parquet": _arrow(pq.write_table, row_group_size=7),
    "feather": _arrow(pyarrow.feather.write_feather, chunksize=7),
    "npy": _numpy(lambda stream, columns: np.save(stream, AstropyTable(columns).as_array())),
    "npz": _numpy(lambda stream, columns: np.savez(stream, **columns)),
    "votable": _astropy("votable", tabledata_format="binary2"),
    "fits": _astropy("fits"),
    "fits_gzip": _compressed(_astropy("fits")),
    "fits_bzip2": _compressed(_astropy("fits"), bz2),
    "hdf5_flat": _hdf5(""),
    "hdf5_grouped": _hdf5("photometry/"),
    "hdf5_records": _hdf5_records,
    "csv": _astropy("ascii.csv"),
    "csv_gzip": _compressed(_astropy("ascii.csv")),
    "csv_bzip2": _compressed(_astropy("ascii.csv"), bz2),
    "ecsv": _astropy("ascii.ecsv"),
    "whitespace": _astropy("ascii.commented_header"),
}


def write(folder, columns, form="parquet", name="catalogue.dat"):
    """Write columns under a suffix that says nothing of the format."""
    path = folder / name
    path.parent.mkdir(parents=True, exist_ok=True)
    WRITERS[form](path, columns)
    return path


def open_table(path, **settings):
    return Table.open(TableSettings(path=path, **settings), key="wide")


def read_table(path, names=None, **settings):
    table = open_table(path, **settings)
    return table.read(table.chunks(table.n_rows)[0], names or table.columns)


def open_catalog(path, photometry=FLUXES, extra=None, **settings):
    settings = CatalogSettings(path=path, **(photometry | settings))
    further = tuple(FurtherColumn(text, key) for key, text in (extra or {}).items())
    return Catalog.from_table(Table.open(settings, key="wide"), settings, {"further": further})


@dataclass(frozen=True, eq=False)
class WithColumns(Galaxies):
    further: tuple = ()


def read_with_columns(catalog, rows=10**6):
    chunks = catalog.table.chunks(rows)
    return Galaxies.concatenate(catalog.read_as(WithColumns, chunk) for chunk in chunks)
