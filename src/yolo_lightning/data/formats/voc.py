"""PASCAL VOC's XML: a file an image, with corners that count from 1 and include both ends."""

from pathlib import Path
from xml.etree import ElementTree

from yolo_lightning.data.folder import Folder, file_name, stem
from yolo_lightning.data.pairing import Pairing
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Box, Record, classes_of, clean_name, rotated
from yolo_lightning.data.text import angle, declared_size, flag, numbers, read_start, read_xml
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
            root = read_xml(path)
            if root.tag != "annotation":
                problems.note("XML that is not an annotation, ignored", str(path))
                continue
            record = _record(path, root)
            # Files get renamed in pairs, which leaves <filename> behind.
            written = file_name(root.findtext("filename") or "")
            record.references = [written] if stem(written) == path.stem else [path.name, written]
            records.append(record)
    records = Pairing(folder).with_images(records, problems)
    return Annotations(records, classes_of(records))


def read_file(path: Path) -> Record:
    root = read_xml(path)
    if root.tag != "annotation":
        raise UserError(f"{path}: the root element is <{root.tag}>, not VOC's <annotation>.")
    return _record(path, root)


def _may_be_voc(path: Path) -> bool:
    if "<annotations" in read_start(path, 256):  # CVAT's, which may be large
        return False
    try:
        return read_xml(path).tag == "annotation"
    except UserError:
        return True  # so that the reader gets to say what is wrong with it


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
        degrees = angle(element.findtext("attributes/attribute[name='rotation']/value"))  # CVAT's
        boxes.append(Box(name, rotated(corners, degrees), place, difficult))
    size = declared_size(root.findtext("size/width"), root.findtext("size/height"))
    return Record(path, path.name, None, boxes, size)
