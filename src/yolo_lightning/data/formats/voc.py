"""PASCAL VOC's XML: a file an image, with corners that count from 1 and include both ends."""

from pathlib import Path
from xml.etree import ElementTree

from yolo_lightning.data.folder import Folder, parts_of, stem
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Box, Record, clean_name
from yolo_lightning.data.text import declared_size, flag, numbers, read_bytes
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress

NAME = "VOC XML"
CORNERS = ("xmin", "ymin", "xmax", "ymax")


def find(folder: Folder) -> list[Path]:
    files = folder.files(".xml")
    # One stray XML file among another format's labels does not make this format.
    return files if any(_may_be_voc(path) for path in files) else []


def read(files: list[Path], folder: Folder, problems: Problems) -> Annotations:
    records = []
    for path in progress(files, "Reading annotations"):
        with problems.collecting():
            root = _parse(path)
            if root.tag != "annotation":
                problems.note("XML that is not an annotation, ignored", str(path))
                continue
            record = _record(path, root)
            # Files get renamed in pairs, which leaves <filename> behind.
            written = (parts_of(root.findtext("filename") or "") or [""])[-1]
            names = [written] if stem(written) == path.stem else [path.name, written]
            found = (folder.image_index.find(name, path) for name in names)
            record.image = next(filter(None, found), None)
            records.append(record)
    return Annotations(records, classes_of(records))


def read_file(path: Path) -> Record:
    root = _parse(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: the root element is <{root.tag}>, not VOC's <annotation>.")
    return _record(path, root)


def classes_of(records: list[Record]) -> list[str]:
    return sorted({box.name for record in records for box in record.boxes})


def _may_be_voc(path: Path) -> bool:
    try:
        return _parse(path).tag == "annotation"
    except UserError:
        return True  # so that the reader gets to say what is wrong with it


def _parse(path: Path) -> ElementTree.Element:
    try:
        root = ElementTree.fromstring(read_bytes(path).lstrip(b" \t\r\n"))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise UserError(
            f"{path}: this is not well-formed XML in UTF-8 or the encoding it declares: {error}."
        ) from error
    for element in root.iter():
        element.tag = element.tag.rpartition("}")[2].lower()  # without a namespace
    return root


def _record(path: Path, root: ElementTree.Element) -> Record:
    boxes = []
    for number, element in enumerate(root.findall("object"), start=1):
        place = f"object {number}"
        # Direct children only: a person's <part>s have a <name> and a <bndbox> too.
        name, outline = clean_name(element.findtext("name") or ""), element.find("bndbox")
        if not name or outline is None:
            raise UserError(f"{path}, {place}: there is no {'<bndbox>' if name else '<name>'}.")
        left, top, right, bottom = (
            numbers([outline.findtext(tag, "")], f"{path}, {place}, <{tag}>")[0] for tag in CORNERS
        )
        # Equal corners are a stray click, not an object one pixel wide: they stay without area.
        (left, right), (top, bottom) = sorted((left, right)), sorted((top, bottom))
        corners = left - (left < right), top - (top < bottom), right, bottom
        difficult = flag(element.findtext("difficult"), f"{path}, {place}: <difficult>")
        boxes.append(Box(name, corners, place, difficult))
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    return Record(path, path.name, None, boxes, size)
