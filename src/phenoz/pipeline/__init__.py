"""A run's stages, which connect its configuration to the science. `stages` has their order.

`commands/run.py` opens the job around these steps. Paths start from the package.

- Open: `pipeline/preflight.py` and `pipeline/inputs.py` check the catalogues, and list all
  problems.
- Read: `pipeline/reader.py`, `pipeline/deep.py`, `pipeline/injections.py` and
  `pipeline/redshift_catalogs.py` select galaxies. The wide catalogue is digested in the background.
- Compare: `pipeline/refusals.py` stops if the catalogues cannot belong together.
- Learn: `pipeline/per_galaxy.py` gives photo-z, bins and gold weights, and `pipeline/direct.py`
  makes a direct run's sample.
- Map and assign: `pipeline/mapping.py` trains the maps, and `pipeline/wide.py` sums by cell.
- Calibrate: `pipeline/calibrating.py` makes the bins, their n(z) and the diagnostics.
- Errors: `pipeline/offsets.py`, `pipeline/left_out.py` and `pipeline/draws.py` make the ensemble.
  `pipeline/references.py` adds clustering, and `pipeline/blending.py` corrects for blending.
- Compress and score: `pipeline/compress.py` makes the modes, and `pipeline/scoring.py` the metrics
  of DESC's challenge.
- Write: `pipeline/checks.py`, `pipeline/verdict.py`, `pipeline/summarising.py` and
  `pipeline/writing.py` make the outputs.

From the command line, `cli/running.py` takes two short cuts on one machine. It stops at once if
`runtime/receipt.py` finds that nothing has changed. Otherwise, given a second core, it starts
`runtime/second_process.py`, whatever ``compute.workers`` says. That process compiles the kernels
while the first reads the files, and then draws each figure as soon as its content is known
(`pipeline/painting.py`).

To extend a run:

- Name a new estimator in `calibration/recipes.py` and `config/schema.py`. The errors and the
  diagnostics differentiate its ``share_out``.
- Give a rule for bins its keys in `config/samples.py`, and choose it in `pipeline/calibrating.py`.
  Rules that bin single galaxies are in `calibration/photo_z.py`.
- Test or correct the redshifts in `calibration/assessment.py`, which runs before any map.
- Put an error term that perturbs the inputs in `uncertainty/perturbations.py`.
- Write a column for each galaxy in `pipeline/wide.py`. To read it from the input, add a field in
  `pipeline/reader.py`, and name it in `pipeline/inputs.py`.
- Put a check's limit and message in `pipeline/checks.py`, and its statistic in `diagnostics.py`.
  An assumption that no input can show goes in `pipeline/verdict.py`.
- Define a key of the summary in `results/summary.py`, and fill it in `pipeline/summarising.py`.
- Write a file for another code in `export/`, and list it in `results/exports.py`.
- Put a command in `commands/`, its name in `__init__.py`, and its arguments in `cli/commands.py`.
"""
