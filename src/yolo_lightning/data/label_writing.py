"""Detections as labels, which a labelling tool opens for correction."""

import json
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import ClassVar
from xml.etree import ElementTree

from yolo_lightning.boxes import Detections, Size
from yolo_lightning.data.formats.voc import CORNERS
from yolo_lightning.errors import UserError
from yolo_lightning.system.files import replacing, write_text
from yolo_lightning.system.names import UNPRINTABLE, folded, printable

Row = tuple[int, list[float]]  # index into the written classes, and corners


class Labels:
    """One format's writer. Images are named by their paths below the folder that they share."""

    def __init__(self, folder: Path, images: Sequence[Path], classes: Sequence[str]) -> None:
        self.folder, self.images, self.classes = folder, images, classes
        self.indices = {name: index for index, name in enumerate(classes)}

    def files(self) -> list[Path]:
        """All that may be written, relative to the folder."""
        raise NotImplementedError

    def add(self, image: Path, size: Size, found: Detections) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """Write what covers all the images added so far."""
        raise NotImplementedError

    def _rows(self, found: Detections) -> Iterator[Row]:
        return zip(map(self.indices.__getitem__, found.names), found.boxes.tolist(), strict=True)


class CocoLabels(Labels):
    FILE = Path("annotations/instances_default.json")  # as CVAT itself exports it

    def __init__(self, folder: Path, images: Sequence[Path], classes: Sequence[str]) -> None:
        super().__init__(folder, images, classes)
        self.done: list[tuple[Path, Size, Detections]] = []

    def files(self) -> list[Path]:
        return [self.FILE]

    def add(self, image: Path, size: Size, found: Detections) -> None:
        self.done.append((image, size, found))

    def close(self) -> None:
        if not self.done:
            return
        sections: dict[str, Iterable[object]] = {
            "licenses": [],
            "categories": ({"id": n, "name": name} for n, name in enumerate(self.classes, 1)),
            "images": (
                {"id": n, "file_name": image.as_posix(), "width": width, "height": height}
                for n, (image, (width, height), _) in enumerate(self.done, 1)
            ),
            "annotations": self._annotations(),
        }
        with replacing(self.folder / self.FILE) as file:
            file.write(b'{"info": {}')
            for name, entries in sections.items():
                file.write(f',\n"{name}": ['.encode())
                for number, entry in enumerate(entries):
                    file.write(b",\n" * bool(number) + json.dumps(entry).encode())
                file.write(b"]")
            file.write(b"}\n")

    def _annotations(self) -> Iterator[dict[str, object]]:
        rows = ((n, row) for n, (*_, found) in enumerate(self.done, 1) for row in self._rows(found))
        for number, (image, (label, (left, top, right, bottom))) in enumerate(rows, 1):
            yield {
                "id": number,
                "image_id": image,
                "category_id": label + 1,
                "bbox": [round(n, 2) for n in (left, top, right - left, bottom - top)],
                "area": round((right - left) * (bottom - top), 2),
                "segmentation": [],
                "iscrowd": 0,
            }


class _FileForEachImage(Labels):
    """Loose files, as labelImg opens them, and the same again in the archive that CVAT takes."""

    ARCHIVE = Path("cvat.zip")
    SUFFIX: ClassVar[str]
    IN_ARCHIVE: ClassVar[str]  # the folder of the label files there

    def __init__(self, folder: Path, images: Sequence[Path], classes: Sequence[str]) -> None:
        super().__init__(folder, images, classes)
        self.done: list[Path] = []
        for name in filter(re.compile(UNPRINTABLE).search, classes):
            raise UserError(f"labels: only labels=coco can hold the class name {name!r}.")
        # A label file is matched with its image by name, so none can be renamed.
        owners: dict[str, object] = {folded(str(path)): "the classes" for path in self._lists()}
        for image in images:
            file = image.with_suffix(self.SUFFIX)
            if (owner := owners.setdefault(folded(str(file)), image)) is not image:
                raise UserError(
                    f"labels: {owner} and {image} would both be written to {file}. "
                    "Rename the image, or use labels=coco."
                )

    def files(self) -> list[Path]:
        return [self.ARCHIVE, *self._lists(), *(x.with_suffix(self.SUFFIX) for x in self.images)]

    def add(self, image: Path, size: Size, found: Detections) -> None:
        for path in () if self.done else self._lists():
            write_text(self.folder / path, _lines(self.classes))
        with replacing(self.folder / image.with_suffix(self.SUFFIX), sync=False) as file:
            file.write(self._text(image, size, self._rows(found)).encode())
        self.done.append(image)

    def close(self) -> None:
        if not self.done:
            return
        with (
            replacing(self.folder / self.ARCHIVE) as file,
            zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive,
        ):
            for name, lines in self._index().items():
                archive.writestr(name, _lines(lines))
            for path in (image.with_suffix(self.SUFFIX) for image in self.done):
                archive.write(self.folder / path, printable(f"{self.IN_ARCHIVE}/{path.as_posix()}"))

    def _lists(self) -> list[Path]:
        """Where the classes are listed."""
        return []

    def _text(self, image: Path, size: Size, rows: Iterable[Row]) -> str:
        raise NotImplementedError

    def _index(self) -> dict[str, Sequence[str]]:
        """The archive's other files, and their lines."""
        raise NotImplementedError


class YoloLabels(_FileForEachImage):
    SUFFIX, IN_ARCHIVE = ".txt", "obj_train_data"

    def _lists(self) -> list[Path]:
        # labelImg looks beside each label file.
        return sorted({Path("classes.txt"), *(x.with_name("classes.txt") for x in self.images)})

    def _text(self, image: Path, size: Size, rows: Iterable[Row]) -> str:
        width, height = size
        return _lines(
            f"{label} {(left + right) / 2 / width:.6f} {(top + bottom) / 2 / height:.6f} "
            f"{(right - left) / width:.6f} {(bottom - top) / height:.6f}"
            for label, (left, top, right, bottom) in rows
        )

    def _index(self) -> dict[str, Sequence[str]]:
        settings = [f"classes = {len(self.classes)}", "names = obj.names", "train = train.txt"]
        listed = [f"{self.IN_ARCHIVE}/{image.as_posix()}" for image in self.done]
        return {"obj.data": settings, "obj.names": self.classes, "train.txt": listed}


class VocLabels(_FileForEachImage):
    SUFFIX, IN_ARCHIVE = ".xml", "Annotations"

    def _text(self, image: Path, size: Size, rows: Iterable[Row]) -> str:
        root = ElementTree.Element("annotation")
        _fill(root, filename=printable(image.name))
        _fill(ElementTree.SubElement(root, "size"), width=size[0], height=size[1], depth=3)
        for label, (left, top, right, bottom) in rows:
            element = ElementTree.SubElement(root, "object")
            _fill(element, name=self.classes[label], truncated=0, difficult=0)
            # VOC counts from 1 and includes both ends, so it has no box thinner than a pixel.
            edges = min(left + 1, right - 0.01), min(top + 1, bottom - 0.01), right, bottom
            corners = {tag: f"{edge:.2f}" for tag, edge in zip(CORNERS, edges, strict=True)}
            _fill(ElementTree.SubElement(element, "bndbox"), **corners)
        ElementTree.indent(root)
        return ElementTree.tostring(root, "unicode") + "\n"

    def _index(self) -> dict[str, Sequence[str]]:
        return {"ImageSets/Main/default.txt": [x.with_suffix("").as_posix() for x in self.done]}


WRITERS: dict[str, type[Labels]] = {"yolo": YoloLabels, "coco": CocoLabels, "voc": VocLabels}


def _lines(lines: Iterable[str]) -> str:
    return "".join(f"{printable(line)}\n" for line in lines)


def _fill(parent: ElementTree.Element, **children: object) -> None:
    for tag, text in children.items():
        ElementTree.SubElement(parent, tag).text = str(text)
