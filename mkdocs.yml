site_name: rlkit
site_description: Reinforcement learning from swappable modules
site_dir: build/site
use_directory_urls: false
strict: true
hooks: [.ci/mkdocs_hooks.py]
exclude_docs: __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # they would come from another host
  features: [content.code.copy, navigation.footer, navigation.indexes, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            # A reward module's options are fields, so they are in no written signature.
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
            extensions: [.ci/griffe_internal.py]
            filters: ["!^_", "^__version__$"]
            heading_level: 1
            merge_init_into_class: true
            separate_signature: true
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false

nav:
  - Quick start: index.md
  - Concepts: concepts.md
  - Coming from SB3 or RLLTE: migrating.md
  - Training:
      - Agents: agents.md
      - Algorithms: algorithms.md
      - Recipes: recipes.md
      - Monitoring: monitoring.md
      - Checkpoints: checkpoints.md
      - Doctor: doctor.md
  - Environments:
      - Giving an env: environments.md
      - Suites: suites.md
      - MiniGrid: minigrid.md
  - Slots:
      - Modules, policies and distributions: modules.md
      - Encoder: encoders.md
      - Planner: planners.md
      - Storage: replay.md
      - Scheduler: scheduling.md
      - Augmentation: augmentation.md
      - Reward: exploration.md
      - Which agent takes which: compatibility.md
  - EchoRL: echorl.md
  - Language agents:
      - Overview: language.md
      - Local models: engine.md
      - Remote models: backbones.md
      - GRPO, RLHF and RLAIF: feedback.md
      - Text tasks: tasks.md
      - ALFWorld and TextWorld: household.md
      - WebShop: webshop.md
      - CRUXEval and ARC: puzzles.md
      - Data sets: data.md
  - Plugins:
      - Extending: extending.md
      - Installing and registering: plugins.md
      - Tutorial: tutorial.md
      - Testing: testing.md
  - Deployment:
      - Export: export.md
      - Running a file: deployment.md
      - C++: runner.md
      - Triton: triton.md
      - Jetson: jetson.md
      - Ascend: ascend.md
  - Scaling:
      - Collecting on Ray: scaling.md
      - Several learners: learners.md
      - Devices: devices.md
      - Native kernels: native.md
  - Evaluation:
      - Benchmarks: benchmarks.md
      - Reports: reports.md
      - Statistics: evaluation.md
      - The hub: hub.md
  - Results: results.md
  - Reference:
      - Command line: cli.md
      - Formats and limits: formats.md
      - Copilot: copilot.md
  - API reference: [api.md]  # the hooks add a page for each public module
