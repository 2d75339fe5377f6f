"""A folder of the user's own, as a labelling tool saved it."""

import importlib
import os
import pkgutil
from pathlib import Path
from types import ModuleType

from yolo_lightning.data import formats, other_formats
from yolo_lightning.data.checks import check_splits
from yolo_lightning.data.folder import Folder
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import SPLITS, DataSet, Request
from yolo_lightning.data.source import DataSource
from yolo_lightning.data.splits import assign_splits
from yolo_lightning.errors import UserError

# Their files often lie beside the same labels in another format, which is then the one read.
_SECOND_CHOICE = ("csv", "cvat", "labelme")
_ANNOTATION_FILES = (".json", ".yaml", ".yml", ".xml", ".csv", ".tsv")


class Custom(DataSource):
    """All but `root` is recognised from the folder unless given. Paths may be relative to it."""

    root: Path
    format: str | None = None
    images: str | None = None
    names: str | None = None
    train: str | None = None
    val: str | None = None
    test: str | None = None

    def read(self, request: Request) -> DataSet:
        root = Path(os.path.normpath(self.root.absolute()))
        if not root.exists():
            raise UserError(f"data.root: there is no folder {root}.")
        only, root = (root, root.parent) if root.is_file() else (None, root)
        if only and only.suffix.lower() not in _ANNOTATION_FILES:
            raise UserError(f"data.root: {only} is not a folder. Unpack it if it is an archive.")
        paths = {key: self._path(key, root) for key in ("images", "names", *SPLITS)}
        folder = Folder(root, paths.pop("images"), paths.pop("names"), only)

        problems = Problems()
        reader, files = self._recognise(folder, only, problems)
        annotations = reader.read(files, folder, problems)
        if any(problem.kind == "error" for problem in problems):
            other_formats.refuse_other_format(files)
        if not annotations.records:
            problems.raise_errors()
            raise UserError(f"data.root: the annotations in {root} list no images.")

        given = {split: path for split, path in paths.items() if path}
        splits, source = assign_splits(annotations, folder, given, problems)
        used = (annotations.records, *splits.values())
        annotated = {record.image for records in used for record in records}
        for image in folder.images:
            if image not in annotated:
                problems.note("images without annotations, left out", str(image))
        elsewhere = f", images in {folder.image_root}" if folder.image_root != root else ""
        return DataSet(
            f"{reader.NAME} in {root}{elsewhere}; {source}",
            tuple(annotations.classes),
            check_splits(splits, annotations.classes, request, problems),
            problems,
            annotations.class_ids,
        )

    def _places(self) -> list[Path]:
        root = Path(os.path.normpath(self.root.absolute()))
        if type(self) is not Custom or not root.exists():  # a subclass may read anything
            return []
        folder = root.parent if root.is_file() else root
        given = (self._path(key, folder) for key in ("images", "names", *SPLITS))
        return [folder, *filter(None, given)]

    def _path(self, key: str, root: Path) -> Path | None:
        if (value := getattr(self, key)) is None:
            return None
        for path in (root / Path(value).expanduser(), Path(value).absolute()):
            if path.exists():
                return Path(os.path.normpath(path))
        raise UserError(f"data.{key}: there is no {value}, here or in {root}.")

    def _recognise(
        self, folder: Folder, only: Path | None, problems: Problems
    ) -> tuple[ModuleType, list[Path]]:
        readers = _readers()
        if self.format:
            if self.format not in readers:
                raise UserError(f"data.format: {self.format} is not one of {', '.join(readers)}.")
            readers = {self.format: readers[self.format]}
        found = {name: files for name, reader in readers.items() if (files := reader.find(folder))}
        found = {name: files for name, files in found.items() if only in files} or found
        if len(first := found.keys() - set(_SECOND_CHOICE)) == 1:
            for name in sorted(found.keys() - first):
                message = f"{found.pop(name)[0]} (data.format={name} reads it)"
                problems.note("annotations in a second format, ignored", message)
        if len(found) > 1:
            examples = " and ".join(f"{readers[n].NAME} ({files[0]})" for n, files in found.items())
            choices = " or ".join(f"data.format={name}" for name in found)
            raise UserError(f"{folder.root} holds {examples}. Choose with {choices}.")
        if not found:
            other_formats.refuse_other_format(folder.files(*other_formats.SUFFIXES))
            raise UserError(_nothing_found(folder, [reader.NAME for reader in readers.values()]))
        name, files = found.popitem()
        return readers[name], files


def _nothing_found(folder: Folder, names: list[str]) -> str:
    message = (
        f"data.root: found no annotations in {folder.root} as {' or '.join(names)}, "
        f"and {len(folder.images)} images."
    )
    if tables := folder.files(".csv", ".tsv"):
        message += f" {tables[0]} has no header with filename, class, xmin, ymin, xmax and ymax."
    if not folder.images:
        message += " YOLO labels are known by their images; data.images= gives those a folder."
    elif texts := folder.files(".txt"):
        label, image = texts[len(texts) // 2].name, folder.images[len(folder.images) // 2].name
        message += f" YOLO labels must be named like their images, unlike {label} and {image}."
    return message


def _readers() -> dict[str, ModuleType]:
    names = (module.name for module in pkgutil.iter_modules(formats.__path__))
    return {name: importlib.import_module(f"{formats.__name__}.{name}") for name in names}
