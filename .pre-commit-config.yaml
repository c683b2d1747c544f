# The quick part of `make lint`, with the versions that `make setup` puts in .venv.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix --force-exclude
        language: system
        types_or: [python, pyi]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format --force-exclude
        language: system
        types_or: [python, pyi, markdown]
      - id: clang-format
        name: clang-format
        entry: .venv/bin/clang-format -i
        language: system
        files: \.(cpp|h|hpp)$
      - id: lint-imports
        name: imports point one way
        entry: .venv/bin/lint-imports
        language: system
        files: ^rlkit/.*\.py$
        pass_filenames: false
