site_name: ctsdk
site_description: Plan, simulate and reconstruct industrial CT scans, and generate chest CT from radiographs
use_directory_urls: false  # so that site/index.html opens without a server
exclude_docs: "*.py\n__pycache__/"
hooks: [docs/build.py]

theme:
  name: material
  font: false
  features: [navigation.sections, content.code.copy]

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: google
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              # A pydantic model's arguments are its fields, which have no signature to check against.
              warn_unknown_params: false
              warn_missing_types: false
            extensions: [docs/fences.py]
            show_source: false
            show_root_heading: true
            show_root_full_path: false
            show_if_no_docstring: true
            separate_signature: true
            show_signature_annotations: true
            merge_init_into_class: true
            members_order: source
            heading_level: 3

nav:
  - index.md
  - Tutorials:
      - industrial.md
      - radiographs.md
      - c-arm.md
      - plugins.md
  - Industrial CT:
      - parts.md
      - planning.md
      - ranking.md
      - simulating.md
      - importing.md
      - reconstruction.md
      - inspection.md
      - volumes.md
      - detection.md
  - Medical CT:
      - patients.md
      - chest.md
      - model-card.md
      - training.md
  - Both:
      - geometry.md
      - formats.md
      - viewing.md
      - projector.md
      - gpu.md
      - clusters.md
  - Reference:
      - cli.md
      - api.md
      - architecture.md
      - papers.md
      - results.md
