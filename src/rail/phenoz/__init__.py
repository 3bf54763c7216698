"""The package through which RAIL discovers phenoz's stages.

An input is a handle, a path or a table in memory. Files are read in chunks by phenoz's own readers,
so nothing is unpickled, and models are .npz files. The stages use threads, not MPI.
``rail.interactive.estimation.algos.phenoz`` and ``phenoz_pz`` have the same stages as functions,
such as ``phenoz_summarizer``.

Options of every stage
----------------------
- ``hdf5_groupname``, by default ``photometry``, is the group of ``input``, if it has one.
- ``bands`` and ``err_bands`` are the wide magnitudes, by default LSST's. Bands are named after
  these columns.
- ``nondetect_val``, by default 99, is a flux of 0 if the error column holds the one-sigma limit.
  Otherwise, or with another number, the band is left out. With NaN, it is a flux of 0 with the
  band's typical error.
- ``nonobserved_val``, by default -99, leaves a band out, as do infinity and, by default, NaN.
- ``seed`` fixes the result.
- ``catalog`` gives further keys of a catalogue, such as ``select``, to all but the summarizers.

RAIL's other shared options are accepted, but a summarizer does not use ``zmax``, ``nzbins`` or
``mag_limits``. Any other option is an error.

Measuring n(z)
--------------
`PhenozInformer` trains the wide map on ``input``. Inform on the training file, so that the map has
about 20 of its galaxies in a cell. On a larger table, set ``som_shape`` to suit the training file.

`PhenozSummarizer` takes ``input``, ``spec_input`` and ``model``, and these options:

- ``area_deg2`` is required. It is the area of ``spec_input``, or infinity for the whole sky.
- ``spec_groupname``, ``redshift_col``, ``ref_band`` and ``dz`` are as elsewhere in RAIL.
- ``deep_bands`` and ``deep_err_bands`` name any deeper or further magnitudes in ``spec_input``,
  from blue to red.
- ``n_tomo_bins`` is the number of bins of near-equal counts, by default 1.
- ``n_samples`` is the number of realizations, by default and at most 1000.
- ``settings`` holds any keys of a configuration, which take precedence:

```python
settings = {
    "output": "phenoz_out",  # keeps the report and every result
    "wide": {"weight": "w"},
    "deep": {"id": "id"},
    "injections": {"path": "balrog.parquet", "deep_id": "deep_id"},
    "tomography": {"edges": [0, 0.4, 0.7, 2]},
}
```

Both outputs are qp histograms, from 0 to the highest redshift. ``single_NZ`` has each bin's
estimate, with ``bin_idx``, ``n_objects`` and ``uncalibrated_fraction``. ``output`` has the
realizations of the first bin, then of the next, with ``bin_idx`` and ``i_realization``. Rows with
the same ``i_realization`` are one joint draw, with all the errors in it. For TXPipe, keep the run's
folder and use its ``nz.txpipe.hdf5``.

```yaml
# pipeline.yml: run with `ceci pipeline.yml`
modules: rail.phenoz
config: options.yml
output_dir: .
log_dir: .
resume: false
site: {name: local}
launcher: {name: mini}
inputs: {input: survey.hdf5, spec_input: training.hdf5}
stages:
  - {name: PhenozInformer, aliases: {input: spec_input}}
  - {name: PhenozSummarizer}
```

```yaml
# options.yml
PhenozSummarizer: {area_deg2: 1.7, n_tomo_bins: 3}
```

`PhenozMaskedSummarizer` also takes ``tomography_bins``, with a row for each row of ``input``. Its
column is ``tomo_bin_index`` (from 0), ``class_id`` (from 1), or TXPipe's ``bin`` (from 0) in the
group ``tomography``. ``spec_tomography_bins`` is the same classifier's table for ``spec_input``, or
for the injections if they have their own file. In Python, pass both to ``summarize`` by name.

It measures ``n_tomo_bins`` bins from ``selected_bin`` on, or from 0. For a single bin,
``selected_bin`` may also be -2, which joins all the bins, or the default -1, which takes every
galaxy. The bins share the wide map, and each has its own deep map.

Each galaxy's p(z) and bin
--------------------------
`PhenozPzInformer` learns p(z | photometry) from the rows that have a redshift. The other two stages
apply it, and give a row for every row of ``input``.

```python
from rail.phenoz import PhenozClassifier, PhenozEstimator, PhenozPzInformer

model = PhenozPzInformer.make_stage(name="learn").inform("training.hdf5")
pz = PhenozEstimator.make_stage(name="pz", model=model).estimate("survey.hdf5").data
edges = [0, 0.42, 0.64, 0.87, 1.2, 2.5]
stage = PhenozClassifier.make_stage(name="bins", model=model, zbin_edges=edges)
bins = stage.classify("survey.hdf5").data
```

A galaxy that trained the model is recognised by its fluxes, and gets the p(z) of the fit without
it. So the classifier's table for the training file can be the summarizer's
``spec_tomography_bins``. An injection of that galaxy is not recognised, so for bins of injections
use ``phenoz run``.

`PhenozEstimator` writes histograms with ``nzbins`` edges from ``zmin`` to ``zmax``, by default 301
from 0 to 3. Probability beyond them joins the end intervals. The ancillary columns are ``zmedian``
(also as ``z_photo``), ``zmode``, ``z_low``, ``z_high`` and ``usable``. A row that is not usable
gets the training sample's n(z).

`PhenozClassifier` writes ``row_index`` and ``tomo_bin_index``. With ``zbin_edges``, a galaxy goes
in the bin that holds most of its p(z). With ``n_tomo_bins``, the median is cut into bins of equal
counts in the file ``counts_from``, by default ``input``. Name the survey there when you classify
its spectra, so that both have the same cuts. ``no_assign``, by default -99, is the bin of a row
that is not selected, has no photometry, or most probably lies outside the edges.

```yaml
# photo_z.yml: run with `ceci photo_z.yml`
modules: rail.phenoz
config: photo_z_options.yml
output_dir: .
log_dir: .
resume: false
site: {name: local}
launcher: {name: mini}
inputs: {input: survey.hdf5, spec_input: training.hdf5}
stages:
  - {name: PhenozPzInformer, aliases: {input: spec_input}}
  - {name: PhenozEstimator, aliases: {output: pz}}
  - {name: PhenozClassifier, aliases: {output: bins}}
```

```yaml
# photo_z_options.yml
PhenozClassifier: {zbin_edges: [0, 0.42, 0.64, 0.87, 1.2, 2.5]}
```
"""

from phenoz import __version__
from phenoz.errors import require_extra

require_extra("rail", "rail.core")

from rail.estimation.algos.phenoz import (  # noqa: E402
    PhenozInformer,
    PhenozMaskedSummarizer,
    PhenozSummarizer,
)
from rail.estimation.algos.phenoz_pz import (  # noqa: E402
    PhenozClassifier,
    PhenozEstimator,
    PhenozPzInformer,
)

__all__ = [
    "PhenozClassifier",
    "PhenozEstimator",
    "PhenozInformer",
    "PhenozMaskedSummarizer",
    "PhenozPzInformer",
    "PhenozSummarizer",
    "__version__",
]
