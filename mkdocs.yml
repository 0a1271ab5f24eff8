site_name: trueridge
use_directory_urls: false # so that the site also opens from a folder
theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - pymdownx.snippets:
      check_paths: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/grouped_parameters.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
nav:
  - Home: index.md
  - tutorial.md
  - examples.md
  - Guides:
      - learning.md
      - uncertainty.md
      - fitting.md
      - kernels.md
      - tuning.md
      - maps.md
      - certificate.md
      - cli.md
      - tables.md
      - model-files.md
      - backends.md
      - approximations.md
  - Look-up:
      - benchmarks.md
      - reference.md
      - glossary.md
      - file-format.md
  - Theory:
      - theory.md
      - paper.md
  - Derivations and code:
      - derivations/bound.md
      - derivations/deviations.md
      - derivations/far-field.md
      - architecture.md
