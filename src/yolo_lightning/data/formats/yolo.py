"""YOLO text: a file an image, a line an object, in fractions of the image."""

from pathlib import Path

from yolo_lightning.data.class_names import NAME_LISTS, OTHER_NAME_LISTS, class_names
from yolo_lightning.data.copies import UNLABELLED_COPIES, copied_files
from yolo_lightning.data.folder import Folder
from yolo_lightning.data.pairing import Pairing
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Box, Corners, Record, enclosing
from yolo_lightning.data.text import numbers, read_lines
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress

NAME = "YOLO text"
MAX_FRACTION = 1.5  # beyond this a coordinate is in pixels, and not just a little outside
MAX_UNNAMED_CLASSES = 10_000

_SPLIT_KEYS = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}


def find(folder: Folder) -> list[Path]:
    index, pairing = folder.image_index, Pairing(folder)
    texts = [path for path in folder.files(".txt") if path.name.lower() not in NAME_LISTS]
    return [path for path in texts if index.key(path.name) or pairing.renamed(path.name)]


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    names, settings, origin = class_names(folder)
    columns = 5 if "kpt_shape" in settings else None  # a pose has keypoints after its box
    records: list[Record] = []
    long_rows: list[tuple[str, int, bool]] = []  # the place, the length, whether it is no polygon
    for path in progress(files, "Reading annotations"):
        with problems.collecting():
            boxes = []
            for number, line in read_lines(path):
                with problems.collecting():
                    if words := line.partition("#")[0].split()[:columns]:
                        where = f"{path}, line {number}"
                        label, *values = numbers(words, where)
                        if len(values) > 5:
                            long_rows.append((where, len(words), _begins_with_box(values)))
                        name = _class(label, names, where)
                        boxes.append(Box(name, _corners(values, where), f"line {number}"))
            records.append(Record(path, path.name, None, boxes, fractions=True))
    if settings.get("task") not in ("segment", "obb"):
        _refuse_extra_columns(long_rows)
    records = Pairing(folder).with_images(records, problems)
    _note_orphans(files, [record for record in records if not record.image], folder, problems)
    records = [record for record in records if record.image]

    if names is None:
        problems.note("no class names, so numbers stand in", f"{folder.root} (see data.names)")
        names = [str(n) for n in sorted({int(box.name) for each in records for box in each.boxes})]
    records += _backgrounds(records, folder, problems)
    split_paths = {
        split: [str(each) for each in (value if isinstance(value, list) else [value])]
        for key, split in _SPLIT_KEYS.items()
        if (value := settings.get(key)) and value not in ("null", "~")
    }
    return Annotations(records, list(dict.fromkeys(names)), {}, split_paths, origin)


def _class(label: float, names: list[str] | None, where: str) -> str:
    count = MAX_UNNAMED_CLASSES if names is None else len(names)
    if not label.is_integer() or not 0 <= label < count:
        raise UserError(f"{where}: unknown class id {label:g}; the ids are 0 to {count - 1}.")
    return str(int(label)) if names is None else names[int(label)]


def _corners(values: list[float], where: str) -> Corners:
    if len(values) != 4 and (len(values) < 6 or len(values) % 2):
        extra = " Remove any column of confidences, angles or track ids." * (len(values) > 4)
        raise UserError(
            f"{where}: expected the columns class, x, y, width and height, or a class and a "
            f"polygon's points, but found {len(values) + 1} values.{extra}"
        )
    if max(map(abs, values)) > MAX_FRACTION:
        raise UserError(
            f"{where}: {max(values, key=abs):g} looks like pixels, "
            "but YOLO labels are fractions of the image from 0 to 1."
        )
    if len(values) > 4:
        return enclosing(values)
    x, y, width, height = values
    return enclosing([x - width / 2, y - height / 2, x + width / 2, y + height / 2])


def _begins_with_box(values: list[float]) -> bool:
    """Whether a row reads better as a box and further columns than as a polygon."""
    (x, y, width, height), rest = values[:4], values[4:]
    if len(rest) % 3 == 0 and {*rest[2::3]} <= {0, 1, 2} and 2 in rest:
        return True  # keypoints with their visibility
    if max(abs(x - 0.5) + width / 2, abs(y - 0.5) + height / 2) > 0.52:
        return False
    if len(rest) == 2 and any(value >= 1 and value.is_integer() for value in rest):
        return True  # a confidence and a track id
    if len(rest) == 4 and abs(x + rest[0] - width - rest[2]) < 0.01:
        return False  # a turned rectangle, whose diagonals share their middle
    return any(
        all(
            (abs(px - x) <= 0.6 * width and abs(py - y) <= 0.6 * height) or px == py == 0
            for px, py in zip(rest[::step], rest[1::step], strict=True)
        )
        for step in (2, 3)
        if len(rest) % step == 0
    )


def _refuse_extra_columns(rows: list[tuple[str, int, bool]]) -> None:
    """A polygon can look like a pose by chance, but not most of them, and all of one length."""
    doubtful = [(where, length) for where, length, begins_with_box in rows if begins_with_box]
    if len({length for _, length, _ in rows}) == 1 and 2 * len(doubtful) > len(rows):
        where, length = doubtful[0]
        raise UserError(
            f"{where}: columns 6 to {length} could be keypoints or other values after a box, or "
            "more points of a polygon. In a data.yaml with the class `names`, add "
            "`kpt_shape: [POINTS, 2 or 3]` to read the box alone, or `task: segment` for polygons."
        )


def _backgrounds(records: list[Record], folder: Folder, problems: Problems) -> list[Record]:
    """In this format an image without a label file, among labelled ones, has no objects."""
    labelled = [record.image for record in records if record.image]
    places, stems = {each.parent for each in labelled}, {each.with_suffix("") for each in labelled}
    bare = [p for p in folder.images if p.parent in places and p.with_suffix("") not in stems]
    backgrounds, originals = [], copied_files(bare, labelled)
    for image in bare:
        if original := originals.get(image):
            problems.note(UNLABELLED_COPIES, f"{image} is a copy of {original}")
        else:
            problems.note("images without a label file, taken to have no objects", str(image))
            backgrounds.append(Record(image, image.name, image, []))
    return backgrounds


def _note_orphans(
    files: list[Path], lost: list[Record], folder: Folder, problems: Problems
) -> None:
    used, places = set(files), {path.parent for path in files} - {folder.root}
    beside = (path for path in folder.files(".txt") if path not in used and path.parent in places)
    for path in (*beside, *(record.origin for record in lost)):
        if path.name.lower() not in (*NAME_LISTS, *OTHER_NAME_LISTS):
            problems.note("label files without an image, ignored", str(path))
