"""`rlkit hub`."""

import typer

app = typer.Typer()
