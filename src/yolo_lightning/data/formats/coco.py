"""COCO's JSON: a file a split, with boxes as left, top, width and height."""

import re
from pathlib import Path
from typing import Any

from yolo_lightning.data.folder import Folder, split_of_name
from yolo_lightning.data.pairing import Pairing
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import (
    Annotations,
    Box,
    Corners,
    Record,
    clean_name,
    enclosing,
    rotated,
)
from yolo_lightning.data.text import (
    MAX_TABLE_BYTES,
    angle,
    declared_size,
    flag,
    numbers,
    read_bytes,
    read_json,
)
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress

NAME = "COCO JSON"
_SECTIONS = ("images", "annotations", "categories")


def find(folder: Folder) -> list[Path]:
    # COCO itself keeps captions, keypoints and more of the same images beside the instances.
    others = ("captions_", "person_keypoints_", "stuff_", "panoptic_", "image_info_", "labels_")
    files = folder.files(".json")
    if any(path.name.startswith("instances_") for path in files):
        files = [path for path in files if not path.name.startswith(others)]
    return [path for path in files if _may_be_coco(path)]


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    records: list[Record] = []
    ids: dict[str, set[Any]] = {}
    for path in files:
        with problems.collecting():
            content = read_json(path)
            names = category_names(content, path)
            records += _records(content, names, path, problems)
            for key, name in names.items():
                ids.setdefault(name, set()).add(key)
    # An id that two files use differently cannot name a class in a results list.
    settled = {name: next(iter(keys)) for name, keys in ids.items() if len(keys) == 1}
    agree = len(set(settled.values())) == len(ids)
    records = Pairing(folder).with_images(records, problems)
    return Annotations(records, list(ids), settled if agree else {})


def section(content: Any, name: str, path: Path) -> list[dict[str, Any]]:
    entries = content.get(name) if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(isinstance(each, dict) for each in entries):
        raise UserError(f'{path}: COCO JSON needs a list of objects under "{name}".')
    return entries


def identifier(entry: dict[str, Any], key: str, where: str) -> int | str:
    """7, 7.0 and "7" are the same id."""
    value = entry.get(key)
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if not isinstance(value, int | str):
        raise UserError(f'{where}: "{key}" is missing, or neither a whole number nor text.')
    return int(value) if re.fullmatch(r"-?[0-9]{1,18}", str(value).strip()) else value


def category_names(content: Any, path: Path) -> dict[int | str, str]:
    """By id, in the order of the ids."""
    names: dict[int | str, str] = {}
    categories = section(content, "categories", path)
    for category in categories:
        key, name = identifier(category, "id", f"{path}, categories"), category.get("name")
        if name is None or not (name := clean_name(str(name))):
            raise UserError(f'{path}: category {key} has no "name".')
        if names.setdefault(key, name) != name:
            raise UserError(f"{path}: category {key} is both {names[key]!r} and {name!r}.")
    # Roboflow lists the project's name as a category above the real ones.
    parents = {str(each.get("supercategory")) for each in categories if each.get("id") != 0}
    annotations = section(content, "annotations", path)
    if names.get(0) in parents and all(each.get("category_id") != 0 for each in annotations):
        del names[0]
    return dict(sorted(names.items(), key=lambda item: (isinstance(item[0], str), item[0])))


def corners(entry: dict[str, Any], where: str) -> Corners:
    box, outlines = entry.get("bbox"), entry.get("segmentation")
    if not box and isinstance(outlines, list) and all(isinstance(o, list) for o in outlines):
        points = numbers((value for outline in outlines for value in outline), where)
        if len(points) >= 4:
            return enclosing(points)
    if not isinstance(box, list) or len(box) != 4:
        raise UserError(f'{where}: "bbox" should be [left, top, width, height].')
    left, top, width, height = numbers(box, where)
    # CVAT gives a turned rectangle as it was before the turn. An outline's box is already right.
    attributes = entry.get("attributes")
    turned = isinstance(attributes, dict) and not outlines and angle(attributes.get("rotation"))
    return rotated((left, top, left + width, top + height), turned)


def _may_be_coco(path: Path) -> bool:
    """Without parsing, so that a damaged file still reaches the reader and gets named."""
    content = read_bytes(path, MAX_TABLE_BYTES).replace(b"\0", b"")
    marks = sum(f'"{name}"'.encode() in content for name in _SECTIONS)
    marked = marks > 1 or b'"file_name"' in content or not content.strip()  # a failed export
    return marked and not content.lstrip().startswith(b"[")


def _records(
    content: Any, names: dict[int | str, str], path: Path, problems: Problems
) -> list[Record]:
    records: dict[int | str, Record] = {}
    for image in progress(section(content, "images", path), f"Reading {path.name}"):
        key = identifier(image, "id", f"{path}, images")
        if key in records:
            raise UserError(f"{path}: two images have the id {key}.")
        name = str(image.get("file_name") or image.get("coco_url") or key)
        size = declared_size(image.get("width"), image.get("height"))
        records[key] = Record(path, name, None, [], size, id=key, split=split_of_name(path.stem))

    for number, entry in enumerate(content["annotations"], start=1):
        place = f"annotation {entry.get('id', f'number {number}')}"
        where = f"{path}, {place}"
        try:
            key, category = (identifier(entry, each, where) for each in ("image_id", "category_id"))
            if key not in records:
                raise UserError(f"{where}: no image has the id {key}.")
            if category not in names:
                raise UserError(f"{where}: no category has the id {category}.")
            crowd = flag(entry.get("iscrowd"), f'{where}: "iscrowd"')
            ignored = crowd or flag(entry.get("ignore"), f'{where}: "ignore"')
            area = numbers([entry["area"]], where)[0] if entry.get("area") else float("nan")
            box = Box(names[category], corners(entry, where), place, ignored, crowd, area)
            records[key].boxes.append(box)
        except UserError as error:
            problems.error(str(error))
    return list(records.values())
