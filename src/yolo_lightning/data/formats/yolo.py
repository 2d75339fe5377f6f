"""YOLO text: a file an image, a line an object, in fractions of the image."""

from pathlib import Path
from typing import Any

import yaml

from yolo_lightning.data.folder import Folder
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Box, Record, clean_name
from yolo_lightning.data.text import numbers, read_bytes, read_lines
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress

NAME = "YOLO text"
MAX_YAML_BYTES = 10**6
MAX_FRACTION = 1.5  # beyond this a coordinate is in pixels, and not just a little outside
MAX_UNNAMED_CLASSES = 10_000

_NAME_LISTS = ("classes.txt", "predefined_classes.txt")
_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def find(folder: Folder) -> list[Path]:
    stems = folder.image_index.by_stem
    texts = [path for path in folder.files(".txt") if path.name.lower() not in _NAME_LISTS]
    return [path for path in texts if clean_name(path.stem).casefold() in stems]


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    names, settings, origin = _class_names(folder)
    columns = 5 if "kpt_shape" in settings else None  # a pose has keypoints after its box
    records: list[Record] = []
    for path in progress(files, "Reading annotations"):
        with problems.collecting():
            boxes = []
            for number, line in read_lines(path):
                with problems.collecting():
                    if words := line.partition("#")[0].split():
                        boxes.append(_box(words[:columns], names, path, number))
            image = folder.image_index.find(path.name, path)
            records.append(Record(path, path.name, image, boxes, fractions=True))

    if names is None:
        problems.note("no class names, so numbers stand in", f"{folder.root} (see data.names)")
        names = [str(n) for n in sorted({int(box.name) for each in records for box in each.boxes})]
    records += _backgrounds(records, folder, problems)
    _note_orphans(files, folder, problems)
    split_paths = {
        split: [str(each) for each in (value if isinstance(value, list) else [value])]
        for key, split in _SPLIT_KEYS.items()
        if (value := settings.get(key)) and value not in ("null", "~")
    }
    return Annotations(records, list(dict.fromkeys(names)), {}, split_paths, origin)


def _box(words: list[str], names: list[str] | None, path: Path, line: int) -> Box:
    where = f"{path}, line {line}"
    label, *values = numbers(words, where)
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        raise UserError(
            f"{where}: expected a class and then x, y, width and height, or a polygon's points, "
            f"but found {len(words)} values."
        )
    count = MAX_UNNAMED_CLASSES if names is None else len(names)
    if not label.is_integer() or not 0 <= label < count:
        raise UserError(f"{where}: unknown class id {words[0]}; the ids are 0 to {count - 1}.")
    if max(map(abs, values)) > MAX_FRACTION:
        raise UserError(
            f"{where}: {max(values, key=abs):g} looks like pixels, "
            "but YOLO labels are fractions of the image from 0 to 1."
        )
    xs, ys = values[::2], values[1::2]
    if len(values) == 4:
        xs, ys = ([centre - size / 2, centre + size / 2] for centre, size in (xs, ys))
    name = str(int(label)) if names is None else names[int(label)]
    return Box(name, (min(xs), min(ys), max(xs), max(ys)), f"line {line}")


def _backgrounds(records: list[Record], folder: Folder, problems: Problems) -> list[Record]:
    """In this format an image without a label file, among labelled ones, has no objects."""
    labelled = {record.image for record in records if record.image}
    places = {image.parent for image in labelled}
    bare = [image for image in folder.images if image not in labelled and image.parent in places]
    for image in bare:
        problems.note("images without a label file, taken to have no objects", str(image))
    return [Record(image, image.name, image, []) for image in bare]


def _note_orphans(files: list[Path], folder: Folder, problems: Problems) -> None:
    used, places = set(files), {path.parent for path in files} - {folder.root}
    for path in folder.files(".txt"):
        if path not in used and path.parent in places and path.name.lower() not in _NAME_LISTS:
            problems.note("label files without an image, ignored", str(path))


def _class_names(folder: Folder) -> tuple[list[str] | None, dict[str, Any], Path | None]:
    """The names, and the contents and path of the data.yaml if there is one."""
    lists = [path for path in folder.files(".txt") if path.name.lower() == "classes.txt"]
    files = [*folder.files(".yaml", ".yml"), *folder.files(".names", ".labels"), *lists]
    found: dict[Path, list[str]] = {}
    described: tuple[dict[str, Any], Path | None] = {}, None
    for path in [folder.names] if folder.names else files:
        if path.suffix.lower() not in (".yaml", ".yml"):
            found[path] = _listed_names(path)
        elif "names" in (settings := _read_yaml(path)):
            found[path] = _yaml_names(settings["names"], path)
            if described[1] is None or path.stem.lower() == "data":
                described = settings, path
        elif folder.names or path.stem.lower() == "data":
            raise UserError(f"{path}: there is no list of classes under the key `names`.")
    if not found:
        return None, *described

    # labelImg appends to its list as the work goes on, so a shorter list is no conflict.
    longest = max(found, key=lambda path: len(found[path]))
    for path, names in found.items():
        if names != found[longest][: len(names)]:
            raise UserError(
                f"{path} and {longest} name the classes differently. Choose with data.names=FILE."
            )
    return found[longest], *described


def _listed_names(path: Path) -> list[str]:
    lines = read_lines(path)
    if not lines:
        raise UserError(f"{path}: there are no class names in it.")
    for expected, (number, _) in enumerate(lines, start=1):
        if number != expected:
            raise UserError(f"{path}, line {expected}: a blank line leaves the class ids in doubt.")
    return [clean_name(line) for _, line in lines]


def _read_yaml(path: Path) -> dict[str, Any]:
    try:
        # Everything stays text: classes may be called no, null or 007.
        content = yaml.load(read_bytes(path, MAX_YAML_BYTES), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise UserError(f"{path}: this is not valid YAML in UTF-8: {error}") from error
    return content if isinstance(content, dict) else {}


def _yaml_names(names: Any, path: Path) -> list[str]:
    if isinstance(names, dict):
        names = [names.get(str(index)) for index in range(len(names))]
    if not isinstance(names, list) or not names or not all(isinstance(n, str) and n for n in names):
        raise UserError(f"{path}: `names` should be a list, or map the ids 0, 1, 2, ... to names.")
    return [clean_name(name) for name in names]
