site_name: exactbayes
site_description: Bayesian inference without MCMC

# The site makes no requests, and its links also work when it is opened from the disk.
theme:
  name: readthedocs
  highlightjs: false
use_directory_urls: false
extra_css: [style.css]

hooks: [docs/reference.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            extensions: [docs/reference.py]
            filters: ["!^_"]
            inherited_members: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_bases: false
            show_source: false
            show_labels: false
            merge_init_into_class: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}

exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Start: index.md
  - Run an experiment:
      - An A/B test, from plan to decision: guides/ab-test.md
      - Planning: plans.md
      - Comparing groups: comparing.md
      - Revenue per visitor: revenue.md
  - Pool groups or studies:
      - Rates for 10,000 segments: guides/segments.md
      - Meta-analysis and historical controls: guides/meta-analysis.md
      - Hierarchical models: hierarchical.md
      - Earlier studies: earlier-studies.md
  - Write a model:
      - Notation and priors: models.md
      - The catalogue: catalogue.md
      - Who renews, by logistic regression: guides/regression.md
      - Regression: regression.md
      - Linear models and vectors: multivariate.md
      - Fusing sensor readings: guides/sensors.md
      - Censored lifetimes: guides/lifetimes.md
      - Censoring and truncation: censoring.md
      - Categories: categories.md
  - Start from a formula:
      - From a formula to draws: guides/formula.md
      - Deriving a family: deriving.md
      - Sampling from a density: sampling.md
  - Choose a prior:
      - The defaults: defaults.md
      - Choosing and checking: choosing-priors.md
      - Priors that are not conjugate: quadrature.md
  - Bring data:
      - Tables and engines: data.md
      - Files: files.md
      - Saving a posterior: saving.md
  - Read the result:
      - Posteriors: posteriors.md
      - Asking about a formula: questions.md
      - Distributions: distributions.md
      - Plots and reports: plots.md
      - SciPy and ArviZ: interop.md
  - Decide whether to trust it:
      - The ideas: ideas.md
      - Accuracy: accuracy.md
      - Calibration: calibration.md
      - Speed: speed.md
      - Limits: limits.md
      - When to use PyMC or Stan: when-to-use-mcmc.md
  - Look something up:
      - The command: command.md
      - The Python API: api.md
      - The saved format: saved-format.md
  - Architecture: architecture.md
