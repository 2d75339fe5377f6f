"""A progress bar for work that turns out to be long, and only on a terminal."""

from collections.abc import Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def progress(items: Iterable[T], label: str, total: int | None = None) -> Iterable[T]:
    return tqdm(items, label, total, leave=False, delay=0.5, disable=None, dynamic_ncols=True)
