site_name: hts_pipeline
site_description: Hierarchical forecasts that add up.
site_dir: build/site
# So that the built pages can be opened from a disk.
use_directory_urls: false
hooks: [scripts/mkdocs_hooks.py]
watch: [README.md, CHANGELOG.md, hts_pipeline]

theme:
  name: material
  font: false
  features: [navigation.tabs, navigation.footer, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true, toc_depth: 3}
  - sane_lists
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_labels: false
            show_attribute_values: false
            separate_signature: true
            members_order: source
            filters: ["!^_"]
            docstring_section_style: list

nav:
  - Home: index.md
  - Tutorials:
      - For a grid analyst: tutorials/grid.md
      - For a planner: tutorials/sales.md
      - For a data engineer: tutorials/dagster.md
  - How-to:
      - Your own data:
          - forecast.md
          - planning.md
          - own-data.md
          - dagster-project.md
      - Using a forecast:
          - report.md
          - decisions.md
          - explaining.md
          - adjustments.md
          - delivery.md
      - Operations:
          - unattended.md
          - deployment.md
          - bucket.md
          - recovery.md
  - Reference:
      - operating.md
      - api.md
      - tables.md
      - files.md
      - sources.md
      - reconciliation.md
      - conditioning.md
      - architecture.md
      - changelog.md
      - credits.md
  - Methods:
      - forecasting.md
      - ensemble.md
      - structural.md
      - zones.md
      - cleaning.md
      - screening.md
      - publishing.md
  - Evidence:
      - benchmarks.md
      - study.md
      - cleaning-results.md
      - method-results.md
      - fault-tests.md
      - timings.md
