"""CRUXEval: reasoning about what short Python functions do."""
