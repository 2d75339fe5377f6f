"""Classification data as ImageNet is laid out: a folder of images for each class."""

from pathlib import Path

import numpy as np

from yolo_lightning.boxes import Objects
from yolo_lightning.data.folder import split_of_name, walk
from yolo_lightning.data.inspection import Facts, inspect_all, inspect_image, note_failures
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import clean_name
from yolo_lightning.data.samples import SPLITS, DataSet, Request, Sample
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES
from yolo_lightning.system.run_outputs import run_outputs


class ClassFolders(DataSource):
    """`root` holds the class folders, or `train`, `val` and `test` do. An image is one object."""

    root: Path

    def read(self, request: Request) -> DataSet:
        if not self.root.is_dir():
            raise UserError(f"data.root: there is no folder {self.root}.")
        # The shortest name comes last and wins: train rather than trainval.
        folders = sorted(_folders(self.root), key=lambda each: -len(each.name))
        named = {split_of_name(each.name, allow_other_words=False): each for each in folders}
        # VOC has a class called train.
        has_splits = "train" in named and bool(_folders(named["train"]))
        places = {s: named[s] for s in SPLITS if s in named} if has_splits else {"train": self.root}
        files = {split: _images_by_class(place) for split, place in places.items()}
        if not files.get("test", True):
            del files["test"]  # ImageNet's has no labels
        classes = tuple(files["train"])
        if len(classes) < 2:
            raise UserError(
                f"data.root: {places['train']} should hold a folder of images for each of two or "
                f"more classes, and holds {len(classes)}."
            )

        problems, splits = Problems(), {}
        for split, images in files.items():
            if not images:
                raise UserError(
                    f"{places[split]} holds no class folders. Sort its images into some."
                )
            for name in sorted(images.keys() - {*classes}):
                raise UserError(f"{places[split] / name}: the train split has no such class.")
            splits[split] = _samples(images, classes, split, problems)
        return DataSet(f"class folders in {self.root}", classes, splits, problems)


def _folders(place: Path) -> list[Path]:
    return sorted(each for each in place.iterdir() if each.is_dir() and _is_visible(each))


def _is_visible(path: Path) -> bool:
    return not path.name.startswith((".", "__MACOSX"))


def _images_by_class(place: Path) -> dict[str, list[Path]]:
    images: dict[str, list[Path]] = {}
    outputs = run_outputs(place)
    for folder in _folders(place):
        for path in sorted(walk(folder, outputs)):
            if path.suffix.lower() in IMAGE_SUFFIXES:
                images.setdefault(clean_name(folder.name), []).append(path)
    return images


def _samples(
    images: dict[str, list[Path]], classes: tuple[str, ...], split: str, problems: Problems
) -> list[Sample]:
    labels = {name: np.array([label]) for label, name in enumerate(classes)}
    pairs = [(path, labels[name]) for name, paths in images.items() for path in paths]
    easy, samples = np.zeros(1, bool), []
    inspected = list(inspect_all(lambda pair: inspect_image(pair[0]), pairs, split))
    note_failures(inspected, split, problems)
    for (path, label), facts in zip(pairs, inspected, strict=True):
        if isinstance(facts, Facts):
            whole = Objects(np.array([[0, 0, *facts.size]], float), label, easy)
            samples.append(
                Sample(path.stem, facts.size, whole, path, facts.digest, signature=facts.signature)
            )
    return samples
