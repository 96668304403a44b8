site_name: stanglm
site_dir: build/site
use_directory_urls: false
theme: readthedocs
hooks: [.ci/site_pages.py]
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            inherited_members: true
            merge_init_into_class: true
            filters: ["!^_", "!^(form|form_on_link|numbers)$"]
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
nav:
  - Start:
      - README.md
      - docs/installation.md
      - docs/tutorial.md
      - docs/migrating.md
  - State a model:
      - docs/formulas.md
      - docs/outcomes.md
      - docs/priors.md
      - docs/flexible.md
      - docs/models.md
  - Use the fit:
      - docs/results.md
      - docs/questions.md
      - docs/plots.md
      - docs/checking.md
      - docs/samplers.md
  - At scale:
      - docs/large.md
      - docs/clusters.md
  - Look up:
      - docs/api.md
      - CHANGELOG.md
  - Behind it:
      - docs/stan.md
      - docs/benchmarks.md
      - docs/validation.md
      - docs/architecture.md
      - CONTRIBUTING.md
not_in_nav: |
  examples/
  LICENSE.md
