"""A file for each kind, with its `CLAUSES`.

A clause is a function of a `Subject`. Its name and its docstring, which says what is expected, go
into the report. It raises `BreachError` if that does not hold.
"""
