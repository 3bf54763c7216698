site_name: phenoz
site_description: Redshift distributions of photometric galaxy samples, by the SOMPZ method
# The built pages open from disk, and fetch nothing.
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false
  titles_only: true
extra_css: [manual.css]
exclude_docs: validation.lock
markdown_extensions:
  - codehilite: {guess_lang: false, noclasses: true}
  - toc: {permalink: true}
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Quick start: quick-start.md
  - From Python: python.md
  - Guide:
      - Your own data:
          - The three catalogues: your-data.md
          - Files and columns: catalogues.md
          - Spectra in the survey's bands: direct.md
          - Real spectra: spectra.md
          - The sky that spectra cover: footprints.md
          - Checks: checks.md
          - Mock surveys: mocks.md
          - RAIL: rail.md
          - DESC's n(z) challenge: challenge.md
          - From the DES codes: migrating.md
      - Sources: sources.md
      - Lenses: lenses.md
      - Photo-z and gold samples: photo-z.md
      - Uncertainties: uncertainties.md
      - Leaving redshifts out: left-out.md
      - Blending: blending.md
      - Clustering:
          - Clustering redshifts: clustering.md
          - Cross-correlations: clustering-data.md
      - Cosmology:
          - Chains and forecasts: cosmology.md
          - Surveys, the scorecard and best bins: forecasts.md
          - Modes: modes.md
          - Measurement: measurement.md
          - Two-point files: two-point-data.md
      - Clusters and GPUs:
          - Clusters: clusters.md
          - GPUs: gpu.md
  - Reference:
      - Configuration: configuration.md
      - Outputs:
          - Files: outputs.md
          - The report: report.md
          - Exports: exports.md
      - API: api.md
      - Validation:
          - Every check: validation.md
          - The maps and n(z): validation/estimate.md
          - A run's checks: validation/checks.md
          - Errors: validation/errors.md
          - Direct calibration: validation/direct.md
          - Clustering: validation/clustering.md
          - Modes: validation/modes.md
          - Exports: validation/exports.md
          - Cosmology: validation/cosmology.md
          - Clusters: validation/clusters.md
          - GPU kernels: validation/gpu.md
          - Test data: test-data.md
      - Benchmarks:
          - Speed: benchmarks.md
          - Scale: scale.md
      - Architecture: architecture.md
      - The papers: papers.md
  - Methods:
      - Maps: maps.md
      - Kernels: kernels.md
      - Calibration: calibration.md
      - Smoothing: smoothing.md
      - The error model: error-model.md
      - The clustering model: clustering-model.md
      - Choosing the modes: compression.md
      - Two-point theory: theory.md
      - The covariance: covariance.md
      - Cosmological models: models.md
      - Chains and priors: chains.md
      - The mocks' model: mock-model.md
