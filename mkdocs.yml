site_name: phenoz
site_description: Redshift distributions of photometric galaxy samples, by the SOMPZ method
exclude_docs: validation.lock

# The built pages open from disk, and fetch nothing: no web fonts, MathJax or Mermaid.
theme:
  name: material
  font: false
  palette:
    primary: blue grey
    accent: blue
  features:
    - content.code.copy
    - navigation.footer
    - navigation.sections
    - navigation.top
extra_css: [manual.css]
extra:
  # The hook writes this file. The offline plugin fetches its own unless one has this name.
  polyfills: [search/iframe-worker.js]
hooks: [tools/site_hooks.py]

plugins:
  - search
  - offline
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [tools/site_hooks.py]
            docstring_style: numpy
            docstring_section_style: list
            # A parameter may be described in a sentence, and its type is in the signature.
            docstring_options: {warn_missing_types: false}
            filters: public
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            line_length: 10000  # The browser wraps signatures, which is quicker than a formatter.
            show_bases: false
            show_labels: false
            show_root_heading: true
            show_source: false

markdown_extensions:
  - admonition
  - attr_list
  - md_in_html
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/sdss.md
      - tutorials/your-survey.md
      - tutorials/lenses-to-s8.md
  - How SOMPZ works: sompz.md
  - Guide:
      - catalogues.md
      - spectra.md
      - samples.md
      - results.md
      - uncertainties.md
      - clustering.md
      - cosmology.md
      - mocks.md
      - other-codes.md
      - large-runs.md
  - Methods:
      - methods/estimate.md
      - methods/errors.md
      - methods/cosmology.md
      - papers.md
  - Reference:
      - accuracy.md
      - configuration.md
      - outputs.md
      - API:
          - api/index.md
          - api/catalogues.md
          - api/estimate.md
          - api/errors.md
          - api/cosmology.md
          - api/exports.md
          - api/summary.md
      - developing.md
