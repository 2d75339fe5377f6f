"""CVAT's XML: one file, with shapes listed by image, or for a video by track."""

import re
from pathlib import Path
from xml.etree.ElementTree import Element

from yolo_lightning.data.folder import Folder, split_of_name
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
    rotated,
)
from yolo_lightning.data.text import (
    MAX_TABLE_BYTES,
    declared_size,
    flag,
    numbers,
    read_start,
    read_xml,
)
from yolo_lightning.errors import UserError

NAME = "CVAT XML"
_SHAPES = ("box", "polygon", "ellipse", "mask")


def find(folder: Folder) -> list[Path]:
    start = re.compile(r"<annotations[\s>].*<(version|meta|image|track)\b", re.DOTALL)
    return [path for path in folder.files(".xml") if start.search(read_start(path, 4096))]


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    records: list[Record] = []
    for path in files:
        with problems.collecting():
            root = read_xml(path, MAX_TABLE_BYTES)
            records += [_image(image, path, problems) for image in root.findall("image")]
            records += _frames(root, path, problems)
    records = Pairing(folder).with_images(records, problems)
    return Annotations(records, classes_of(records))


def _image(image: Element, path: Path, problems: Problems) -> Record:
    if not (name := image.get("name")):
        raise UserError(f"{path}: the <image> with the id {image.get('id')} has no name.")
    size = declared_size(image.get("width"), image.get("height"))
    subset, key = image.get("subset", ""), image.get("id", "")
    split = split_of_name(subset) or split_of_name(path.stem)
    # A project's images are in a folder for each subset, and may share their names.
    record = Record(path, name, None, [], size, split=split, references=[f"{subset}/{name}"])
    for number, shape in enumerate(image, start=1):
        _add(record, shape, shape.get("label"), f"image {key} ({name}), shape {number}", problems)
    return record


def _frames(root: Element, path: Path, problems: Problems) -> list[Record]:
    tracks, frames = root.findall("track"), dict[str, Record]()
    if len({track.get("task_id") for track in tracks}) > 1:
        raise UserError(f"{path} has the videos of several tasks. Export it as CVAT for images.")
    for track in tracks:
        for shape in track:
            frame = shape.get("frame", "")
            place, name = f"track {track.get('id')}, frame {frame}", f"frame_{frame:0>6}"
            if not flag(shape.get("outside"), f"{path}, {place}: outside"):
                split = split_of_name(path.stem)
                record = frames.setdefault(name, Record(path, name, None, [], split=split))
                _add(record, shape, track.get("label"), place, problems)
    return [frames[name] for name in sorted(frames)]


def _add(record: Record, shape: Element, label: str | None, place: str, problems: Problems) -> None:
    where = f"{record.origin}, {place}"
    if shape.tag not in _SHAPES:
        problems.note("shapes that give no box, ignored", f"{where}: {shape.tag}")
    elif not (name := clean_name(label or "")):
        problems.error(f"{where}: there is no label.")
    else:
        with problems.collecting():
            difficult = flag(shape.findtext("attribute[@name='difficult']"), f"{where}: difficult")
            record.boxes.append(Box(name, _corners(shape, where), place, difficult))


def _corners(shape: Element, where: str) -> Corners:
    def values(*keys: str) -> list[float]:
        return [numbers([shape.get(key, "")], f"{where}, {key}")[0] for key in keys]

    if shape.tag == "polygon":
        points = numbers(re.split("[,;]", shape.get("points", "")), f"{where}, points")
        if len(points) % 2:
            raise UserError(f"{where}: points should be x,y;x,y;...")
        return enclosing(points)
    if shape.tag == "mask":
        left, top, width, height = values("left", "top", "width", "height")
        return left, top, left + width, top + height
    degrees = values("rotation")[0] if shape.get("rotation") else 0
    if shape.tag == "box":
        return rotated(enclosing(values("xtl", "ytl", "xbr", "ybr")), degrees)
    x, y, across, down = values("cx", "cy", "rx", "ry")
    return rotated((x - across, y - down, x + across, y + down), degrees, ellipse=True)
