"""RAIL stages that give each galaxy a p(z) and a tomographic bin, by phenoz's learnt p(z)."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import qp
from ceci.config import StageParameter as Param
from numpy.typing import NDArray
from rail.core.data import Hdf5Handle, ModelHandle, TableHandle
from rail.estimation.algos.phenoz_options import (
    BIN_COLUMN,
    open_catalog,
    refuse_late_options,
    refuse_unknown_options,
    source_of,
    stage_options,
)
from rail.estimation.classifier import CatClassifier
from rail.estimation.estimator import CatEstimator
from rail.estimation.informer import CatInformer

from phenoz.arrays import BoolArray, FloatArray, IntArray
from phenoz.calibration.maps import typical_errors
from phenoz.calibration.photo_z import GalaxyBins
from phenoz.calibration.redshift_model import LEVELS, RedshiftModel, RedshiftPDFs, learn_redshifts
from phenoz.calibration.tomography import NO_BIN, bins_by_edges
from phenoz.catalog import Catalog, Chunk, FurtherColumn, Galaxies
from phenoz.catalog.table import WHOLE_TABLE_CHUNK_ROWS
from phenoz.errors import InputError
from phenoz.export.streamed import pz_density, pz_points
from phenoz.photometry import band_places, main_band, same_bands
from phenoz.runtime import records

FORMAT_VERSION = 1
FEWEST_REDSHIFTS = 20
#: A redshift outside these marks a galaxy without one.
POSSIBLE_REDSHIFTS = (0.0, 20.0)
_CATALOG = Param(dict, {}, msg="Further keys of a phenoz catalogue, such as select")


@dataclass(frozen=True, eq=False)
class PhenozPzModel:
    """A learnt p(z), and the out-of-fold p(z) of the galaxies that trained it.

    Attributes
    ----------
    bands, model
        The model takes fluxes in these bands, in this order.
    trained
        Shape (galaxies,), increasing: a hash of each training galaxy's fluxes.
    below
        Their `RedshiftPDFs.below`, each from the fit without it.
    """

    bands: list[str]
    model: RedshiftModel
    trained: NDArray[np.uint64]
    below: FloatArray
    format_version: int = FORMAT_VERSION

    def photo_z(self, flux: FloatArray) -> RedshiftPDFs:
        """Return p(z) for `flux`, of shape (galaxies, bands). A row of NaN gets the prior."""
        pdfs, key = self.model.photo_z(flux), _hashed(flux)
        place = np.searchsorted(self.trained, key).clip(max=len(self.trained) - 1)
        seen = self.trained[place] == key
        pdfs.below[seen] = self.below[place[seen]]
        even = np.linspace(0, 1, self.below.shape[1])
        pdfs.below[np.isnan(flux).all(axis=1)] = np.interp(even, LEVELS, self.model.levels)
        return pdfs


class PhenozPzHandle(ModelHandle):
    """A learnt p(z) as a file of arrays, which is not a pickle."""

    suffix = "npz"
    interactive_type = "PhenozPzModel"

    @classmethod
    def _read(cls, path: str, **kwargs: Any) -> PhenozPzModel:
        return _loaded(path)

    _open = _read

    @classmethod
    def _write(cls, data: PhenozPzModel, path: str, **kwargs: Any) -> None:
        records.save(Path(path), data)


@dataclass(frozen=True, eq=False, kw_only=True)
class _Spectra(Galaxies):
    z: FloatArray


class PhenozPzInformer(CatInformer):
    """Learn p(z | photometry) from galaxies with redshifts."""

    name = "PhenozPzInformer"
    entrypoint_function = "inform"
    interactive_function = "phenoz_pz_informer"
    parallel = False
    config_options = stage_options(CatInformer, "redshift_col", "ref_band", catalog=_CATALOG)
    outputs: ClassVar = [("model", PhenozPzHandle)]

    def inform(self, training_data: Any, **kwargs: Any) -> PhenozPzHandle:
        """Train the model.

        Parameters
        ----------
        training_data : TableLike
            Galaxies with the survey's photometry and redshifts: a table, a handle or a path.

        Returns
        -------
        PhenozPzHandle
            The model.
        """
        refuse_late_options(self, kwargs)
        self.run(training_data)
        self.finalize()
        return self.get_handle("model")

    def run(self, given: Any = None) -> None:
        refuse_unknown_options(self)
        options = self.config
        column = FurtherColumn(options.redshift_col, "redshift_col", numeric=True)
        catalog = open_catalog(options, source_of(self, "input", given), {"z": column})
        chunks = catalog.table.chunks(WHOLE_TABLE_CHUNK_ROWS)
        rows = Galaxies.concatenate(catalog.read_as(_Spectra, chunk) for chunk in chunks)
        rows = rows.take((rows.z >= POSSIBLE_REDSHIFTS[0]) & (rows.z < POSSIBLE_REDSHIFTS[1]))
        if len(rows) < FEWEST_REDSHIFTS:
            raise InputError(
                f"{len(rows)} usable galaxies have a redshift, and it takes {FEWEST_REDSHIFTS}",
                key="redshift_col",
            )
        for band in np.array(catalog.bands)[np.isnan(rows.flux).all(axis=0)]:
            raise InputError(f"no galaxy with a redshift was observed in {band}", key="bands")
        named = options.ref_band if band_places(catalog.bands, [str(options.ref_band)]) else None
        keys, first, galaxy = np.unique(_hashed(rows.flux), return_index=True, return_inverse=True)
        noise, band = typical_errors(rows.flux_err), main_band(catalog.bands, named)
        fit = learn_redshifts(rows.flux, rows.z, noise, band, galaxy=galaxy, seed=options.seed)
        left_out = fit.photo_z(rows.flux[first[fit.galaxy]], fit.galaxy)
        self.model = PhenozPzModel(catalog.bands, fit.model, keys[fit.galaxy], left_out.below)
        self.add_data("model", self.model)


class PhenozEstimator(CatEstimator):
    """Give each galaxy its learnt p(z), out of fold if it trained the model."""

    name = "PhenozEstimator"
    entrypoint_function = "estimate"
    interactive_function = "phenoz_estimator"
    parallel = False
    config_options = stage_options(CatEstimator, catalog=_CATALOG)
    inputs: ClassVar = [("model", PhenozPzHandle), ("input", TableHandle)]

    def estimate(self, input_data: Any, **inputs: Any) -> Any:
        """Estimate p(z).

        Parameters
        ----------
        input_data : TableLike
            Galaxies with the model's bands: a table, a handle or a path.

        Returns
        -------
        QPHandle
            A histogram for each row.
        """
        refuse_late_options(self, inputs)
        self.run(input_data, inputs.get("model"))
        self.finalize()
        handle = self.get_handle("output")
        if self.config.output_mode != "return":
            handle.read(force=True)
        return handle

    def run(self, given: Any = None, model: Any = None) -> None:
        refuse_unknown_options(self)
        options, model = self.config, _loaded(source_of(self, "model", model))
        if not (0 <= options.zmin < options.zmax and options.nzbins > 2):
            raise InputError("the grid needs 0 <= zmin < zmax, and nzbins of at least 3")
        catalog = open_catalog(options, source_of(self, "input", given))
        z_edges, table = np.linspace(options.zmin, options.zmax, options.nzbins), catalog.table
        copied = [name for name in (options.id_col, options.redshift_col) if name in table.columns]
        self._input_length = table.n_rows
        self._initialize_run()
        for chunk, usable, pdfs in _photo_z(model, catalog, options.chunk_size):
            density, points = pz_density(pdfs, z_edges), pz_points(pdfs)
            ancil = points | {"zmedian": points["z_photo"], "usable": usable}
            ancil["zmode"] = (z_edges[1:] + z_edges[:-1])[density.argmax(axis=1)] / 2
            ensemble = qp.Ensemble(qp.hist, {"bins": z_edges, "pdfs": density}, ancil=ancil)
            columns = table.read(chunk, copied)
            self._do_chunk_output(ensemble, chunk.start, chunk.stop, chunk.start == 0, columns)
        self._finalize_run()


class PhenozClassifier(CatClassifier):
    """Put each galaxy in a tomographic bin by its learnt p(z), out of fold if it trained that."""

    name = "PhenozClassifier"
    entrypoint_function = "classify"
    interactive_function = "phenoz_classifier"
    parallel = False
    config_options = stage_options(
        CatClassifier,
        catalog=_CATALOG,
        zbin_edges=Param(list, [], msg="Redshift edges: a galaxy goes where it is most likely"),
        n_tomo_bins=Param(int, 0, msg="Or this many bins of equal counts, by the median"),
        counts_from=Param(str, "", msg="The file in which the counts are equal; by default, input"),
        no_assign=Param(int, -99, msg="What marks a row that is in no bin"),
    )
    inputs: ClassVar = [("model", PhenozPzHandle), ("input", TableHandle)]
    outputs: ClassVar = [("output", Hdf5Handle)]

    def open_model(self, tag: str = "model", **kwargs: Any) -> None:
        """Leave the model to `run`. RAIL would open it at once, and unpickle some files."""

    def classify(self, input_data: Any, **inputs: Any) -> Any:
        """Assign the bins.

        Parameters
        ----------
        input_data : TableLike
            Galaxies with the model's bands: a table, a handle or a path.

        Returns
        -------
        Hdf5Handle
            The row_index and tomo_bin_index, from 0, of each row.
        """
        refuse_late_options(self, inputs)
        self.run(input_data, inputs.get("model"))
        self.finalize()
        return self.get_handle("output")

    def run(self, given: Any = None, model: Any = None) -> None:
        refuse_unknown_options(self)
        options, model = self.config, _loaded(source_of(self, "model", model))
        edges = np.array(options.zbin_edges, dtype=float)
        if bool(len(edges)) == (options.n_tomo_bins > 0) or (len(edges) and options.counts_from):
            raise InputError("give either zbin_edges, or n_tomo_bins and perhaps counts_from")
        if len(edges) == 1 or not (np.all(np.diff(edges) > 0) and np.all(edges >= 0)):
            raise InputError("give two or more increasing redshifts, from 0 up", key="zbin_edges")
        catalog = open_catalog(options, source_of(self, "input", given))
        index = self._likeliest(model, catalog, edges) if len(edges) else self._even(model, catalog)
        index[index == NO_BIN] = options.no_assign
        self.add_data("output", {"row_index": np.arange(len(index)), BIN_COLUMN: index})

    def _likeliest(self, model: PhenozPzModel, catalog: Catalog, edges: FloatArray) -> IntArray:
        rule, chunks = GalaxyBins(edges), _photo_z(model, catalog, self.config.chunk_size)
        return np.concatenate([np.where(ok, rule.assign(pdfs), NO_BIN) for _, ok, pdfs in chunks])

    def _even(self, model: PhenozPzModel, catalog: Catalog) -> IntArray:
        options = self.config
        counted = median = _medians(model, catalog, options.chunk_size)
        if options.counts_from:
            other = open_catalog(options, options.counts_from)
            counted = _medians(model, other, options.chunk_size)
        if np.isnan(counted).all():
            raise InputError("no galaxy is usable, so no bins can have equal counts", key="catalog")
        rule = GalaxyBins.from_shares(counted[~np.isnan(counted)], np.ones(options.n_tomo_bins))
        return bins_by_edges(median, rule.edges)


def _hashed(flux: FloatArray) -> NDArray[np.uint64]:
    """Return a number for each row of fluxes, by which a training galaxy is known again."""
    key = np.zeros(len(flux), dtype=np.uint64)
    for band in np.nan_to_num(flux, nan=-1e30).astype(np.float32).T:
        key = (key + band.view(np.uint32)) * np.uint64(0x9E3779B97F4A7C15)
    return key


def _loaded(model: Any) -> PhenozPzModel:
    if isinstance(model, str | os.PathLike):
        try:
            model = records.load(Path(os.path.expandvars(model)), PhenozPzModel)
        except TypeError:  # Arrays of another kind.
            model = None
    if not isinstance(model, PhenozPzModel) or model.format_version != FORMAT_VERSION:
        raise InputError("give the model that PhenozPzInformer made, or its file", key="model")
    return model


def _photo_z(
    model: PhenozPzModel, catalog: Catalog, chunk_rows: int
) -> Iterator[tuple[Chunk, BoolArray, RedshiftPDFs]]:
    """Yield each chunk, which of its rows are selected and have photometry, and all their p(z)."""
    if not same_bands(catalog.bands, model.bands):
        raise InputError(f"the model needs {model.bands}, not {catalog.bands}", key="bands")
    order = band_places(catalog.bands, model.bands)
    for chunk in catalog.table.chunks(chunk_rows):
        galaxies, flux = catalog.read(chunk), np.full((len(chunk), len(order)), np.nan)
        flux[galaxies.row - chunk.start] = galaxies.flux[:, order]
        yield chunk, ~np.isnan(flux).all(axis=1), model.photo_z(flux)


def _medians(model: PhenozPzModel, catalog: Catalog, chunk_rows: int) -> FloatArray:
    chunks = _photo_z(model, catalog, chunk_rows)
    return np.concatenate([np.where(ok, pdfs.quantile(0.5), np.nan) for _, ok, pdfs in chunks])
