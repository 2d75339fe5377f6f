"""labelme's JSON: a file an image, with shapes given by their points."""

import math
from pathlib import Path
from typing import Any

from yolo_lightning.data.folder import Folder, file_name, stem
from yolo_lightning.data.pairing import Pairing
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import (
    Annotations,
    Box,
    Corners,
    Record,
    classes_of,
    clean_name,
    enclosing,
)
from yolo_lightning.data.text import declared_size, numbers, read_json, read_start
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress

NAME = "labelme JSON"
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_NOT_CLASSES = ("__ignore__", "_background_")


def find(folder: Folder) -> list[Path]:
    files = folder.files(".json")
    marked = {path for path in files if _may_be_labelme(read_start(path))}
    # A damaged file is still named like its image.
    return [p for p in files if p in marked or folder.image_index.key(p.name)] if marked else []


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    records = []
    for path in progress(files, "Reading annotations"):
        with problems.collecting():
            content = read_json(path)
            if not isinstance(content, dict) or not {"shapes", "imagePath"} & content.keys():
                problems.note("JSON that is not an annotation, ignored", str(path))
                continue
            size = declared_size(content.get("imageWidth"), content.get("imageHeight"))
            # Files get renamed in pairs, which leaves imagePath behind.
            written = str(content.get("imagePath") or "")
            names = [written] if stem(file_name(written)) == path.stem else [path.name, written]
            boxes = _boxes(content.get("shapes"), path, problems)
            records.append(Record(path, path.name, None, boxes, size, references=names))
    records = Pairing(folder).with_images(records, problems)
    return Annotations(records, classes_of(records))


def _may_be_labelme(start: str) -> bool:
    marks = '"shapes"', '"points"', '"imagePath"', '"shape_type"'
    return sum(mark in start for mark in marks) > 1 or '"imageData"' in start


def _boxes(shapes: Any, path: Path, problems: Problems) -> list[Box]:
    if not isinstance(shapes, list) or not all(isinstance(each, dict) for each in shapes):
        raise UserError(f'{path}: labelme JSON needs a list of objects under "shapes".')
    boxes: dict[object, Box] = {}
    for number, shape in enumerate(shapes, start=1):
        place, kind = f"shape {number}", shape.get("shape_type") or "polygon"
        where, label = f"{path}, {place}", shape.get("label")
        if label is None or not (name := clean_name(str(label))):
            raise UserError(f'{where}: there is no "label".')
        if kind in _WITHOUT_AREA or name in _NOT_CLASSES:
            problems.note("shapes that give no box, ignored", f"{where}: {kind} {name}")
            continue
        corners, group = _corners(shape.get("points"), kind, where), shape.get("group_id")
        # The visible pieces of one object share a group.
        key = (name, str(group)) if kind == "polygon" and group is not None else number
        if key in boxes:
            corners = enclosing([*corners, *boxes[key].corners])
        boxes[key] = Box(name, corners, place)
    return list(boxes.values())


def _corners(points: Any, kind: str, where: str) -> Corners:
    pairs = isinstance(points, list) and all(isinstance(p, list) and len(p) == 2 for p in points)
    if not pairs or not points or (kind == "circle" and len(points) != 2):
        raise UserError(f'{where}: "points" should be the [x, y] pairs of a {kind}.')
    values = numbers((value for point in points for value in point), where)
    if kind != "circle":
        return enclosing(values)
    (x, y), radius = values[:2], math.dist(values[:2], values[2:])
    return x - radius, y - radius, x + radius, y + radius
