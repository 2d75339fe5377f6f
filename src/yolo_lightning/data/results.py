"""Any detector's result files: VOC's `comp4` text and COCO's JSON.

Images and classes are matched by name, or by the ids of COCO annotations. Never by position.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.data.folder import parts_of, stem
from yolo_lightning.data.formats import coco
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.text import MAX_TABLE_BYTES, numbers, read_json, read_lines
from yolo_lightning.errors import UserError
from yolo_lightning.system.files import write_text

_COMP4 = re.compile(r"comp\d.*?_det_[^_]+_(.+)\.txt", re.IGNORECASE)


class Results(NamedTuple):
    detections: list[Detections]  # for each sample, with the detector's own classes
    notes: list[str]


class _Row(NamedTuple):
    image: int | str  # an id, or a name
    name: str
    values: Sequence[float]  # score, then continuous corners


def read_results(path: Path, samples: Sequence[Sample], data: DataSet) -> Results:
    """`path` is a JSON file, a comp4 file, or a folder of comp4 files or with one JSON file."""
    if not path.exists():
        raise UserError(f"{path}: there is no such file or folder.")
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    by_class = [file for file in files if _COMP4.fullmatch(file.name)]
    tables = [file for file in files if file.suffix.lower() == ".json"]
    classes: dict[str, int] = {}
    if by_class:
        rows = list(_comp4_rows(by_class, classes))
    elif len(tables) == 1:
        rows = list(_coco_rows(tables[0], data.class_ids, classes))
    else:
        raise UserError(f"{path}: expected comp4_det_<split>_<class>.txt files, or one .json file.")

    places = _image_places(samples, {row.image for row in rows})
    images = np.array([places[row.image] for row in rows], np.int64)
    notes = []
    if strays := [image for image, place in places.items() if place < 0]:
        example = f"such as {min(strays, key=str)!r}"
        if len(strays) == len(places):
            raise UserError(
                f"{path}: none of its images, {example}, is in the split, which has ones such as "
                f"{samples[0].name!r}. Check data.root and split."
            )
        notes.append(f"{len(strays):,} images of {path}, {example}, are not in the split: ignored")
    if (silent := len(samples) - len(set(places.values()) - {-1})) > len(samples) / 2:
        notes.append(f"{path} has no detections in {silent:,} of the {len(samples):,} images")

    values = np.array([row.values for row in rows], float).reshape(-1, 5)
    labels = np.array([classes[row.name] for row in rows], np.int64)
    everything = Detections(values[:, 1:], values[:, 0], labels, tuple(classes))
    order = np.argsort(images, kind="stable")
    each = np.split(order, np.searchsorted(images[order], np.arange(len(samples))))[1:]
    return Results([everything[chosen] for chosen in each], notes)


def write_results(
    folder: Path,
    split: str,
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    data: DataSet,
) -> None:
    """Both formats. The JSON is a results list that also has the names, for data without ids."""
    lines: list[list[str]] = [[] for _ in data.classes]
    entries = []
    for number, (sample, found) in enumerate(zip(samples, detections, strict=True), start=1):
        rows = zip(found.labels.tolist(), found.scores.tolist(), found.boxes.tolist(), strict=True)
        for label, score, (left, top, right, bottom) in rows:
            name = data.classes[label]
            corners = f"{left + 1:.3f} {top + 1:.3f} {right:.3f} {bottom:.3f}"
            lines[label].append(f"{sample.name} {score:.9g} {corners}\n")
            entries.append(
                {
                    "image_id": number if sample.id is None else sample.id,
                    "category_id": data.class_ids.get(name, label + 1),
                    "bbox": [round(n, 3) for n in (left, top, right - left, bottom - top)],
                    "score": score,
                    "file_name": sample.name,
                    "category_name": name,
                }
            )
    for name, text in zip(data.classes, lines, strict=True):
        safe = re.sub(r"[^\w .-]", lambda unsafe: quote(unsafe[0], safe=""), name)
        write_text(folder / "voc" / f"comp4_det_{split}_{safe}.txt", "".join(text))
    write_text(folder / "coco.json", json.dumps(entries))


def _comp4_rows(files: list[Path], classes: dict[str, int]) -> Iterator[_Row]:
    for path in files:
        name = clean_name(unquote(_COMP4.sub(r"\1", path.name)))
        if name in classes:
            raise UserError(f"{path}: another file in its folder is also for the class {name!r}.")
        classes[name] = len(classes)
        for number, line in read_lines(path, MAX_TABLE_BYTES):
            image, *values = line.rsplit(maxsplit=5)
            if len(values) != 5:
                raise UserError(f"{path}, line {number}: expected image score xmin ymin xmax ymax.")
            score, left, top, right, bottom = numbers(values, f"{path}, line {number}")
            yield _Row(image, name, (score, left - 1, top - 1, right, bottom))


def _coco_rows(path: Path, class_ids: dict[str, int], classes: dict[str, int]) -> Iterator[_Row]:
    content = read_json(path)
    content = {"annotations": content} if isinstance(content, list) else content
    entries = coco.section(content, "annotations", path)
    names: dict[Any, str] = {key: name for name, key in class_ids.items()}
    if content.get("categories"):
        names = coco.category_names(content, path)
    files = {
        coco.identifier(image, "id", f"{path}, images"): image.get("file_name")
        for image in (coco.section(content, "images", path) if content.get("images") else ())
    }
    classes.update({name: label for label, name in enumerate(dict.fromkeys(names.values()))})

    for number, entry in enumerate(entries, start=1):
        where = f"{path}, detection {number}"
        name = clean_name(str(entry.get("category_name") or ""))
        if not name:
            key = coco.identifier(entry, "category_id", where)
            if key not in names:
                raise UserError(
                    f"{where}: nothing names the category {key}. Score against the COCO "
                    'annotations that the ids come from, or give each detection a "category_name".'
                )
            name = names[key]
        classes.setdefault(name, len(classes))
        key = coco.identifier(entry, "image_id", where)
        file = entry.get("file_name") or files.get(key)
        score = numbers([entry.get("score")], f'{where}, "score"')
        yield _Row(str(file) if file else key, name, [*score, *coco.corners(entry, where)])


def _image_places(samples: Sequence[Sample], wanted: set[int | str]) -> dict[int | str, int]:
    """For each id or name, the index of its sample, or -1."""

    def number(name: str) -> int | str:
        return int(name) if name.isdecimal() and len(name) < 19 else name

    names = {sample.name: index for index, sample in enumerate(samples)}
    ids = {sample.id: index for index, sample in enumerate(samples) if sample.id is not None}
    # Without ids of its own, the image 000042 is what a COCO file calls 42.
    loose = [number(sample.name.casefold()) for sample in samples]
    counts = Counter(loose)
    unique = {key: index for index, key in enumerate(loose) if counts[key] == 1}

    def place(image: int | str) -> int:
        if isinstance(image, int):
            return (ids or unique).get(image, -1)
        parts = parts_of(image) or [""]
        for tail in (*("/".join(parts[start:]) for start in range(len(parts))), stem(parts[-1])):
            if tail in names:
                return names[tail]
        return ids.get(image, unique.get(number(stem(parts[-1]).casefold()), -1))

    return {image: place(image) for image in wanted}
