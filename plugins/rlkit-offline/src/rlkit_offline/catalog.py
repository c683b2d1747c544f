"""Finds and opens the Minari data sets on this machine. Nothing is downloaded."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import minari
from minari.dataset.minari_dataset import parse_dataset_id
from minari.storage import get_dataset_path

from rlkit import RlkitError
from rlkit.common.errors import ConfigError, DataError, suggest

METADATA = "metadata.json"


def check_id(dataset: str) -> str:
    try:
        parse_dataset_id(dataset)
    except (TypeError, ValueError):
        raise ConfigError(
            f"dataset={dataset!r} is not a Minari id. Write NAME-vN or NAMESPACE/NAME-vN, such as "
            "'pendulum/mixed-v0'. A namespace has two or more characters, and is not a path: "
            "MINARI_DATASETS_PATH chooses the folder."
        ) from None
    return dataset


def folder_of(dataset: str) -> Path:
    """Where its files are, or would be."""
    try:
        return get_dataset_path(check_id(dataset)).absolute() / "data"
    except OSError as error:
        raise DataError(
            f"Minari's folder cannot be used: {error}. Set MINARI_DATASETS_PATH to another."
        ) from error


def read_metadata(dataset: str) -> dict[str, Any]:
    folder = folder_of(dataset)
    if not folder.exists():
        root = get_dataset_path()
        here = [file.parents[1].relative_to(root) for file in root.glob(f"**/data/{METADATA}")]
        nearest = suggest(dataset, [path.as_posix() for path in here]) if here else ""
        raise DataError(
            f"There is no data set {dataset!r} in {root}. {nearest + ' ' if nearest else ''}"
            f"Record it, set MINARI_DATASETS_PATH, or run: minari download {dataset}"
        )
    with reading(dataset):
        return dict(json.loads((folder / METADATA).read_bytes()))


def open_dataset(dataset: str) -> minari.MinariDataset:
    if not {"observation_space", "action_space"} <= read_metadata(dataset).keys():
        raise DataError(
            f"The data set {dataset} does not state its spaces, and to find them Minari would run "
            f"code that it names. Add observation_space and action_space to its {METADATA}."
        )
    with reading(dataset):
        return minari.MinariDataset(folder_of(dataset))


@contextmanager
def reading(dataset: str) -> Iterator[None]:
    """Minari and h5py meet a damaged file with errors of every kind."""
    try:
        yield
    except RlkitError:
        raise
    except ImportError as error:
        raise DataError(f"The data set {dataset} needs a missing package: {error}") from error
    except Exception as error:
        raise DataError(
            f"The data set {dataset} cannot be read ({type(error).__name__}: {error}). If "
            f"{folder_of(dataset)} is damaged, record or download it again."
        ) from error
