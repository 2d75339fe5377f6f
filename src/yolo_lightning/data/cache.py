"""Remembering a data set that was slow to open, for as long as none of its files changes."""

import hashlib
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from stat import S_ISDIR
from typing import Any

import cv2
import numpy as np
import PIL
from platformdirs import user_cache_path

from yolo_lightning.boxes import Objects
from yolo_lightning.data.folder import MAX_FILES
from yolo_lightning.data.problems import Problem, Problems
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.system.files import WriteError, replacing

SLOW = 2.0  # seconds. What opens faster is not kept
SETTLED = 3.0  # seconds. Within one tick of a file system's clock, a second edit leaves no trace
KEPT = 16
_COLUMNS = ("boxes", "labels", "difficult", "crowd", "areas")


def remembered(places: Sequence[Path], settings: object, load: Callable[[], DataSet]) -> DataSet:
    """What `load` gives, which may depend on `settings` and on all that is in `places`."""
    name = hashlib.sha256(ascii((settings, places)).encode()).hexdigest()[:32]
    file = user_cache_path("yolo_lightning", appauthor=False) / "data" / f"{name}.npz"
    state = _state(places)
    with suppress(Exception):  # an entry that is missing or damaged is made again
        if state and (data := _read(file, state)):
            return data

    began, data = time.monotonic(), load()
    if state and time.monotonic() - began >= SLOW and _is_whole_and_within(data, places):
        with suppress(OSError, WriteError):
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
            _write(file, state, data)
            for old in sorted(file.parent.glob("*.npz"), key=os.path.getmtime)[:-KEPT]:
                old.unlink()
    return data


def _state(places: Sequence[Path]) -> str | None:
    """A hash that any change to the files, or to the code that reads them, alters.

    None if that cannot be promised.
    """
    state = hashlib.sha256(f"{cv2.__version__} {np.__version__} {PIL.__version__}".encode())
    package = Path(__file__).parents[1]
    for source in sorted([*package.glob("*.py"), *package.glob("data/**/*.py")]):
        state.update(source.read_bytes())
    latest = time.time() - SETTLED
    for count, (path, stat) in enumerate(_entries(places)):
        if count > MAX_FILES or (stat and stat.st_ctime > latest):
            return None
        # Copying can keep the time of modification, but not that of the change.
        facts = stat and (stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_ino)
        state.update(ascii((path, facts)).encode())
    return state.hexdigest()


def _entries(places: Sequence[Path]) -> Iterator[tuple[str, os.stat_result | None]]:
    """Every file and folder, hidden and linked ones too. None is one that cannot be reached."""
    waiting, seen = [str(place) for place in places], set()
    while waiting:
        path = waiting.pop()
        try:
            stat = os.stat(path)  # noqa: PTH116 - strings are several times as fast
            if S_ISDIR(stat.st_mode) and (real := os.path.realpath(path)) not in seen:
                seen.add(real)
                with os.scandir(path) as entries:
                    waiting += sorted(entry.path for entry in entries)
        except OSError:
            yield path, None
        else:
            yield path, stat


def _is_whole_and_within(data: DataSet, places: Sequence[Path]) -> bool:
    inside = tuple(f"{place}{os.sep}" for place in places)
    return all(problem.kind != "error" for problem in data.problems) and all(
        str(sample.path).startswith(inside) for split in data.splits.values() for sample in split
    )


def _write(file: Path, state: str, data: DataSet) -> None:
    samples = [sample for split in data.splits.values() for sample in split]
    objects = [each for sample in samples for each in (sample.objects, sample.with_repeats)]
    about = {
        **vars(data),
        "splits": {name: list(map(_row, split)) for name, split in data.splits.items()},
    }
    arrays: dict[str, Any] = {
        "state": state,
        "about": np.frombuffer(json.dumps(about).encode(), np.uint8),
        "bounds": np.cumsum([0, *(len(each or ()) for each in objects)]),
    }
    if samples:
        for key in _COLUMNS:
            arrays[key] = np.concatenate([vars(each)[key] for each in objects if each is not None])
        with replacing(file, sync=False) as stream:
            np.savez(stream, **arrays)


def _row(sample: Sample) -> tuple[object, ...]:
    signature = None if sample.signature is None else sample.signature.hex()
    return sample.name, sample.size, str(sample.path), sample.digest.hex(), sample.id, signature


def _read(file: Path, state: str) -> DataSet | None:
    with np.load(file) as arrays:
        if arrays["state"] != state:
            return None
        about, columns = json.loads(arrays["about"].tobytes()), [arrays[key] for key in _COLUMNS]
        spans = pairwise(arrays["bounds"].tolist())

    def objects(start: int, end: int) -> Objects:
        return Objects(*[column[start:end] for column in columns])

    def sample(name: str, size: list[int], path: str, digest: str, id: Any, signed: Any) -> Sample:
        own, (start, end) = objects(*next(spans)), next(spans)
        return Sample(
            *(name, (size[0], size[1]), own, Path(path), bytes.fromhex(digest), id),
            signature=None if signed is None else bytes.fromhex(signed),
            with_repeats=objects(start, end) if end > start else None,
        )

    about["splits"] = {
        name: [sample(*row) for row in rows] for name, rows in about["splits"].items()
    }
    about["classes"] = tuple(about["classes"])
    about["problems"] = Problems(Problem(*each) for each in about["problems"])
    return DataSet(**about)
