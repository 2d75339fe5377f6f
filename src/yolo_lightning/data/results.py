"""Reading any detector's result files: VOC's `comp4` text, COCO's JSON, and `predict`'s.

Images and classes are matched by name, or by the ids of COCO annotations. Never by position.
"""

import json
import re
from array import array
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from yolo_lightning.boxes import Detections, Size
from yolo_lightning.data.formats import coco
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.result_names import Reference, class_file_names, find_images, find_sources
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.text import (
    MAX_TABLE_BYTES,
    declared_size,
    numbers,
    read_bytes,
    read_json,
    read_lines,
)
from yolo_lightning.errors import UserError

_COMP4 = re.compile(r"comp\d.*?_det_[^_]+_(.+)\.txt", re.IGNORECASE)
_NO_PATH = re.compile(r"[\0\ud800-\udc7f\udd00-\udfff]")  # what no file name decodes to
_PREDICTED = "detections.json"  # in the run folder of `predict`
WEAK = 0.05  # results that stop above this score lack the tail of the precision-recall curve


class Results(NamedTuple):
    detections: list[Detections]  # for each sample, with the detector's own classes
    notes: list[str]


class _Table:
    """Detections in packed arrays: as Python objects, millions would take gigabytes."""

    def __init__(self) -> None:
        self.references: dict[Reference, int] = {}
        self.categories: dict[tuple[str, int | str | None], int] = {}  # by name, or else by id
        self.images, self.labels, self.values = array("q"), array("q"), array("d")
        # Only `predict` gives these. It lists every image that it saw, even one without detections.
        self.sizes: dict[Reference, Size | None] = {}
        self.frames = 0

    def add(
        self, image: Reference, category: tuple[str, int | str | None], values: Iterable[float]
    ) -> None:
        """`values` are the score, then continuous corners."""
        self.images.append(self.references.setdefault(image, len(self.references)))
        self.labels.append(self.categories.setdefault(category, len(self.categories)))
        self.values.extend(values)


class _Names(NamedTuple):
    """What a table's indices stand for."""

    images: list[Reference]
    categories: list[str]
    classes: list[str]  # all that the detector knows, with or without detections


def read_results(path: Path, samples: Sequence[Sample], data: DataSet) -> Results:
    """`path` is a JSON file, a comp4 file, or a folder of comp4 files or with one JSON file."""
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder.")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    by_class = [file for file in files if _COMP4.fullmatch(file.name)]
    lists = [file for file in files if file.suffix.lower() == ".json"]
    lists = [file for file in lists if file.name == _PREDICTED] or lists
    table = _Table()
    if by_class:
        names = _read_comp4(by_class, data.classes, table)
    elif len(lists) == 1:
        names = _read_json(lists[0], data.class_ids, table)
    else:
        raise UserError(f"{path}: expected comp4_det_<split>_<class>.txt files, or one .json file.")

    places = (find_sources if table.sizes else find_images)(names.images, samples, data, path)
    notes = _check_predicted(path, table, places, samples)
    if strays := {str(each) for each, at in zip(names.images, places, strict=True) if at < 0}:
        example = f"such as {min(strays)}"
        if max(places) < 0:
            raise UserError(
                f"{path}: none of its images, {example}, is in the split, which has ones such as "
                f"{samples[0].name!r}. Check data.root and split."
            )
        notes.append(f"{len(strays):,} images of {path}, {example}, are not in the split: ignored")
    silent = len(samples) - len({*places} - {-1})
    if table.sizes and silent:
        notes.append(
            f"{path} lacks {silent:,} of the {len(samples):,} images: their objects count as missed"
        )
    elif silent > len(samples) / 2:
        notes.append(f"{path} has no detections in {silent:,} of the {len(samples):,} images")

    classes = {name: label for label, name in enumerate(names.classes)}
    labels = np.array([classes[name] for name in names.categories], np.int64)[table.labels]
    images, values = np.array(places, np.int64)[table.images], np.reshape(table.values, (-1, 5))
    everything = Detections(values[:, 1:], values[:, 0], labels, tuple(classes))
    order = np.argsort(images, kind="stable")
    each = np.split(order, np.searchsorted(images[order], np.arange(len(samples))))[1:]
    return Results([everything[chosen] for chosen in each], notes)


def _check_predicted(
    path: Path, table: _Table, places: list[int], samples: Sequence[Sample]
) -> list[str]:
    """Errors and notes for what is particular to `predict`'s file."""
    if table.frames and not table.sizes:
        raise UserError(f"{path}: it has only frames of video, and labels are for images.")
    notes = [f"{table.frames:,} frames of video in {path} are ignored"] * bool(table.frames)
    taken: dict[int, Reference] = {}
    for reference, size in table.sizes.items():
        if (place := places[table.references[reference]]) < 0:
            continue
        sample = samples[place]
        if (first := taken.setdefault(place, reference)) != reference:
            raise UserError(f"{path}: {first} and {reference} could both be {sample.origin}.")
        if size and sample.digest and size != sample.size:
            raise UserError(
                f"{path}: {reference} was {size[0]}×{size[1]} pixels, but {sample.origin} is "
                f"{sample.size[0]}×{sample.size[1]}. Run predict on the labelled images."
            )
    if table.sizes and (lowest := min(table.values[::5], default=0)) > WEAK:
        notes.append(
            f"{path} has no score below {lowest:.2g}, and AP also counts weaker detections. "
            "For the full score, run predict with min_score=0.001"
        )
    return notes


def _read_comp4(files: list[Path], known: Sequence[str], table: _Table) -> _Names:
    written = dict(zip(class_file_names(known), known, strict=True))
    classes: list[str] = []
    for path in files:
        part = _COMP4.sub(r"\1", path.name)
        name = written.get(part) or clean_name(unquote(part))
        if name in classes:
            raise UserError(f"{path}: another file in its folder is also for the class {name!r}.")
        classes.append(name)
        for number, line in read_lines(path, MAX_TABLE_BYTES):
            image, *values = line.rsplit(maxsplit=5)
            if len(values) != 5:
                raise UserError(f"{path}, line {number}: expected image score xmin ymin xmax ymax.")
            score, left, top, right, bottom = numbers(values, f"{path}, line {number}")
            table.add(Reference(image), (name, None), (score, left - 1, top - 1, right, bottom))
    return _Names([*table.references], [name for name, _ in table.categories], classes)


def _read_json(path: Path, class_ids: dict[str, int], table: _Table) -> _Names:
    content = _parse(path, table)
    names: dict[Any, str] = {key: name for name, key in class_ids.items()}
    if content.get("categories"):
        # Whether a category is used decides whether it is a class.
        used = [{"category_id": 0}] * any(key == 0 for _, key in table.categories)
        names = coco.category_names(content | {"annotations": used}, path)
    files: dict[Any, str] = {
        coco.identifier(image, "id", f"{path}, images"): str(image.get("file_name") or "")
        for image in (coco.section(content, "images", path) if content.get("images") else ())
    }
    for (name, key), index in table.categories.items():
        if not name and key not in names:
            raise UserError(
                f"{path}, detection {table.labels.index(index) + 1}: nothing names the category "
                f"{key}. Score against the COCO annotations that the ids come from, or give each "
                'detection a "category_name".'
            )
    categories = [name or names[key] for name, key in table.categories]
    images = [Reference(name or files.get(key), key) for name, key in table.references]
    return _Names(images, categories, [*dict.fromkeys([*names.values(), *categories])])


def _parse(path: Path, table: _Table) -> dict[str, Any]:
    """The file as a COCO data set. Its detections go into `table`, each as it is parsed."""
    taken: dict[str, Any] = {}

    def take(entry: dict[str, Any]) -> dict[str, Any]:
        where = f"{path}, detection {len(table.labels) + 1}"
        name = clean_name(str(entry.get("category_name") or ""))
        category = name, None if name else coco.identifier(entry, "category_id", where)
        key = coco.identifier(entry, "image_id", where)
        score = numbers([entry.get("score")], f'{where}, "score"')
        image = Reference(str(entry.get("file_name") or ""), key)
        table.add(image, category, [*score, *coco.corners(entry, where)])
        return taken

    def hook(entry: dict[str, Any]) -> dict[str, Any]:
        if "source" in entry and "detections" in entry:
            _take_predicted(entry, table, path)
            return taken
        return take(entry) if "image_id" in entry and "score" in entry else entry

    try:
        content = json.loads(read_bytes(path, MAX_TABLE_BYTES), object_hook=hook)
    except (ValueError, RecursionError):
        read_json(path)  # says what is wrong
        raise
    content = {"annotations": content} if isinstance(content, list) else content
    for number, entry in enumerate(coco.section(content, "annotations", path), start=1):
        if entry is not taken:
            key = "score" if "image_id" in entry else "image_id"
            raise UserError(f'{path}, detection {number}: "{key}" is missing.')
    return content


def _take_predicted(entry: dict[str, Any], table: _Table, path: Path) -> None:
    if "frame" in entry:
        table.frames += 1
        return
    image = Reference(source := entry["source"])
    where = f"{path}, {source!r:.200}"
    if not isinstance(source, str) or not source or _NO_PATH.search(source):
        raise UserError(f'{where}: "source" should be the path of an image.')
    if image in table.sizes:
        raise UserError(f"{where}: the image is listed twice.")
    table.sizes[image] = declared_size(entry.get("width"), entry.get("height"))
    table.references.setdefault(image, len(table.references))
    for found in coco.section(entry, "detections", path):
        box, name = found.get("box"), found.get("class")
        if not (isinstance(box, list) and len(box) == 4 and isinstance(name, str) and name.strip()):
            raise UserError(f'{where}: a detection needs a "class", and a "box" of four corners.')
        table.add(image, (clean_name(name), None), numbers([found.get("score"), *box], where))
