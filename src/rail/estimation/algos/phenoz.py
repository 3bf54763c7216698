"""RAIL stages that measure n(z) with phenoz."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import qp
from ceci.config import StageParameter as Param
from rail.core.common_params import TOMOGRAPHY_ALL, TOMOGRAPHY_NONE
from rail.core.data import ModelHandle, QPHandle, TableHandle
from rail.estimation.algos.phenoz_options import (
    BIN_COLUMN,
    locate,
    merged,
    open_catalog,
    photometry,
    read_bins,
    refuse_late_options,
    refuse_unknown_options,
    source_of,
    stage_options,
)
from rail.estimation.informer import CatInformer
from rail.estimation.summarizer import SZPZSummarizer

from phenoz import Results, run
from phenoz.arrays import FloatArray, IntArray
from phenoz.calibration import wide_map_shape
from phenoz.catalog.galaxies import why_dropped
from phenoz.config.loading import load_config, validate
from phenoz.config.som import MapConfig, SomConfig
from phenoz.errors import InputError
from phenoz.photometry import ZERO_POINT
from phenoz.som import SOM
from phenoz.uncertainty.streaming import STORED_DRAWS

#: The inputs that stand behind these keys of the configuration that a stage makes.
_TAGS: dict[str | None, str] = {
    "wide.added_columns": "tomography_bins",
    "injections.added_columns": "spec_tomography_bins",
}


class PhenozMapHandle(ModelHandle):
    """A map in phenoz's own file, which is not a pickle."""

    suffix = "npz"
    interactive_type = "phenoz.SOM"

    @classmethod
    def _read(cls, path: str, **kwargs: Any) -> SOM:
        return SOM.load(path)

    _open = _read

    @classmethod
    def _write(cls, data: SOM, path: str, **kwargs: Any) -> None:
        data.save(path)


class PhenozInformer(CatInformer):
    """Train the wide self-organizing map of the SOMPZ method."""

    name = "PhenozInformer"
    entrypoint_function = "inform"
    interactive_function = "phenoz_informer"
    parallel = False
    config_options = stage_options(
        CatInformer,
        som_shape=Param(list, [], msg="Rows and columns; by default, 20 galaxies a cell"),
        catalog=Param(dict, {}, msg="Further keys of a phenoz catalogue, such as select"),
    )
    outputs: ClassVar = [("model", PhenozMapHandle)]

    def inform(self, training_data: Any, **kwargs: Any) -> PhenozMapHandle:
        """Train the map.

        Parameters
        ----------
        training_data : TableLike
            Galaxies with the wide survey's photometry: a table, a handle or a path.

        Returns
        -------
        PhenozMapHandle
            The map.
        """
        refuse_late_options(self, kwargs)
        self.run(training_data)
        self.finalize()
        return self.get_handle("model")

    def run(self, given: Any = None) -> None:
        refuse_unknown_options(self)
        options = self.config
        shape = validate(MapConfig, {"shape": options.som_shape or None}, Path.cwd()).shape
        catalog = open_catalog(options, source_of(self, "input", given))
        galaxies = catalog.sample(SomConfig().training_rows, options.seed)
        if not len(galaxies):
            raise InputError(f"no galaxy is left; {why_dropped(galaxies.counts)}", key="catalog")
        shape = shape or wide_map_shape(len(galaxies), len(galaxies))
        self.model = SOM.train(
            galaxies.flux, galaxies.flux_err, shape=shape, seed=options.seed, bands=catalog.bands
        )
        self.add_data("model", self.model)


class PhenozSummarizer(SZPZSummarizer):
    """Measure n(z) and its errors by the SOMPZ method, in bins made of the map's cells."""

    name = "PhenozSummarizer"
    entrypoint_function = "summarize"
    interactive_function = "phenoz_summarizer"
    parallel = False
    config_options = stage_options(
        SZPZSummarizer,
        *("redshift_col", "ref_band", "dz"),
        area_deg2=Param(float, None, required=False, msg="The area of spec_input; must be set"),
        spec_groupname=Param(str, "photometry", msg="The HDF5 group of spec_input"),
        deep_bands=Param(list, [], msg="The deep magnitudes in spec_input; by default, bands"),
        deep_err_bands=Param(list, [], msg="Their errors"),
        n_tomo_bins=Param(int, 1, msg="The number of tomographic bins"),
        n_samples=Param(int, STORED_DRAWS, msg="The realizations of each bin"),
        settings=Param(dict, {}, msg="Keys of a phenoz configuration, which take precedence"),
    )
    inputs: ClassVar = [
        ("input", TableHandle),
        ("spec_input", TableHandle),
        ("model", PhenozMapHandle),
    ]
    outputs: ClassVar = [("output", QPHandle), ("single_NZ", QPHandle)]

    def summarize(self, input_data: Any, spec_data: Any, **inputs: Any) -> Any:
        """Measure n(z). Further inputs may be given here, by their tags.

        Parameters
        ----------
        input_data : TableLike
            The galaxies whose n(z) is wanted: a table, a handle or a path.
        spec_data : TableLike
            The deep galaxies, with redshifts for some.

        Returns
        -------
        QPHandle
            The realizations or, if output_mode is "return", each output by its tag.
        """
        refuse_late_options(self, inputs)
        self.run(**inputs | {"input": input_data, "spec_input": spec_data})
        self.finalize()
        handles = {tag: self.get_handle(tag) for tag in self.output_tags()}
        return handles if self.config.output_mode == "return" else handles["output"]

    def run(self, **given: Any) -> None:
        refuse_unknown_options(self)
        sources = {tag: source_of(self, tag, given.get(tag)) for tag in self.input_tags()}
        count = self.config.n_samples
        config = load_config(self._configuration(sources))
        if not 1 <= count <= (most := min(config.uncertainty.realizations, STORED_DRAWS)):
            raise InputError(f"the run keeps {most:,} realizations, not {count:,}", key="n_samples")
        try:
            self._add_outputs(run(config))
        except InputError as error:
            named = (replace(each, key=_TAGS.get(each.key, each.key)) for each in error.problems)
            raise InputError.listing(named) from None

    def _configuration(self, sources: dict[str, Any]) -> dict[str, Any]:
        options, own = self.config, self.config.settings
        if options.area_deg2 is None and "area_deg2" not in own.get("deep", {}):
            raise InputError(
                "sample variance needs the area that spec_input covers. Give it in "
                "square degrees, or as infinity for galaxies drawn from the whole sky.",
                key="area_deg2",
            )
        wide = locate(sources["input"], options.hdf5_groupname, "input")
        wide |= photometry(options, options.bands, options.err_bands, own.get("wide", {}))
        deep = locate(sources["spec_input"], options.spec_groupname, "spec_input")
        columns = options.deep_bands, options.deep_err_bands
        columns = columns if any(columns) else (options.bands, options.err_bands)
        deep |= photometry(options, *columns, own.get("deep", {}))
        deep |= {"redshift": options.redshift_col, "area_deg2": options.area_deg2}
        if options.ref_band in deep.get("bands", ()):
            deep["magnitude_band"] = options.ref_band
        content = {
            "output": None,
            "modes": False,
            "seed": options.seed,
            "wide": wide,
            "deep": deep,
            "injections": {"path": deep["path"]},
            "tomography": {} if "tomography" in own else {"count": options.n_tomo_bins},
            "som": {"weights": {"wide": _imported_map(sources["model"])}},
            "calibration": {"z_step": options.dz},
        }
        return merged(content, own)

    def _bin_numbers(self, count: int) -> IntArray:
        return np.arange(count)

    def _add_outputs(self, results: Results) -> None:
        for check in results.summary["checks"]:
            if not check["passed"]:
                self.log.warning(check["message"])
        nz, ensemble, count = results.nz, results.ensemble, self.config.n_samples
        assert ensemble is not None
        numbers, bins = self._bin_numbers(nz.n_bins), results.summary["bins"]
        draws = np.concatenate(ensemble.draws[:count].swapaxes(0, 1))
        ancil = {"bin_idx": numbers.repeat(count), "i_realization": np.arange(len(draws)) % count}
        self.add_data("output", _histograms(ensemble.z_edges, draws, ancil))
        keys = {"n_objects": "n_galaxies", "uncalibrated_fraction": "uncalibrated_fraction"}
        ancil = {name: np.array([entry[key] for entry in bins]) for name, key in keys.items()}  # type: ignore[literal-required]
        self.add_data("single_NZ", _histograms(nz.z_edges, nz.mass, ancil | {"bin_idx": numbers}))


class PhenozMaskedSummarizer(PhenozSummarizer):
    """Measure n(z) and its errors by the SOMPZ method, in the bins of a RAIL classifier."""

    name = "PhenozMaskedSummarizer"
    interactive_function = "phenoz_masked_summarizer"
    config_options = stage_options(
        PhenozSummarizer,
        selected_bin=Param(
            int, TOMOGRAPHY_NONE, msg="The first bin; -2 joins all bins, and -1 ignores them"
        ),
    )
    inputs: ClassVar = [
        *PhenozSummarizer.inputs,
        ("tomography_bins", TableHandle),
        ("spec_tomography_bins", TableHandle),
    ]

    def _configuration(self, sources: dict[str, Any]) -> dict[str, Any]:
        content = super()._configuration(sources)
        injections = content["injections"]
        if "tomography" in self.config.settings or not isinstance(injections, dict):
            raise InputError(
                "a classifier's bins rule out tomography and synthesize", key="settings"
            )
        for key, tag in (("wide", "tomography_bins"), ("injections", "spec_tomography_bins")):
            bins = {BIN_COLUMN: self._label(read_bins(sources[tag], tag))}
            content = merged(content, {key: {"added_columns": bins}})
        content["tomography"] = {"column": BIN_COLUMN, "labels": self._labels().tolist()}
        # The model's bands and units are known, and a few bins are meant to be unlike its galaxies.
        return merged(content, {"som": {"weights": {"wide": {"check_fit": False}}}})

    def _labels(self) -> IntArray:
        return max(self.config.selected_bin, 0) + np.arange(self.config.n_tomo_bins)

    def _joins_bins(self) -> bool:
        return self.config.n_tomo_bins == 1 and self.config.selected_bin < 0

    def _label(self, index: FloatArray) -> IntArray:
        label = np.where(index >= 0, index, -1).astype(np.int64)
        if not self._joins_bins():
            return label
        return np.minimum(label, 0) * (self.config.selected_bin == TOMOGRAPHY_ALL)

    def _bin_numbers(self, count: int) -> IntArray:
        return np.array([self.config.selected_bin]) if self._joins_bins() else self._labels()


def _imported_map(model: Any) -> dict[str, Any]:
    som = SOM.load(os.path.expandvars(model)) if isinstance(model, str | os.PathLike) else model
    if not isinstance(som, SOM) or som.bands is None or som.periodic:
        raise InputError("give the map that PhenozInformer made, or its file", key="model")
    return {"map": som, "zero_point": ZERO_POINT}


def _histograms(z_edges: FloatArray, mass: FloatArray, ancil: dict[str, Any]) -> qp.Ensemble:
    return qp.Ensemble(qp.hist, {"bins": z_edges, "pdfs": mass / np.diff(z_edges)}, ancil=ancil)
