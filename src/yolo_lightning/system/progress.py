"""A progress bar for work that turns out to be long, and only on a terminal."""

from collections.abc import Iterable
from typing import Any

from tqdm import tqdm

_STYLE: dict[str, Any] = {"leave": False, "delay": 0.5, "disable": None, "dynamic_ncols": True}


def progress[T](items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, label, total, **_STYLE)


def counter(label: str, total: int | None) -> "tqdm[Any]":
    """For items that are done in batches."""
    return tqdm(desc=label, total=total, **_STYLE)
