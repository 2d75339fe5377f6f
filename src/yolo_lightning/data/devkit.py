"""PASCAL VOC as the paper uses it: some years' trainval to train on, and VOC2007 test."""

import tarfile
from pathlib import Path
from typing import Literal

from filelock import FileLock

from yolo_lightning.data.checks import check_splits
from yolo_lightning.data.formats import voc
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Record, classes_of
from yolo_lightning.data.samples import DataSet, Request
from yolo_lightning.data.source import DataSource
from yolo_lightning.data.text import read_lines
from yolo_lightning.errors import UserError
from yolo_lightning.system.progress import progress


class Devkit(DataSource):
    root: Path  # the VOCdevkit folder, or the one above it
    years: tuple[Literal[2007, 2012], ...]
    download: bool = False

    @property
    def devkit(self) -> Path:
        inside = self.root.name == "VOCdevkit" or (self.root / "VOC2007").is_dir()
        return self.root if inside else self.root / "VOCdevkit"

    def read(self, request: Request) -> DataSet:
        parts: dict[str, list[tuple[int, str]]] = {
            "train": [(year, "trainval") for year in self.years],
            "test": [(2007, "test")],
        }
        if request.split:
            del parts["train" if request.split in ("test", "auto") else "test"]
        problems, splits = Problems(), {}
        for split, lists in parts.items():
            for year, image_set in lists:
                if self.download and not self._is_whole(year, image_set):
                    self._fetch(year, image_set)
            splits[split] = [each for part in lists for each in self._records(*part, problems)]
        classes = classes_of([record for records in splits.values() for record in records])
        years = "+".join(map(str, self.years))
        return DataSet(
            f"VOC{years} trainval and VOC2007 test in {self.devkit}",
            tuple(classes),
            check_splits(splits, classes, request, problems),
            problems,
        )

    def _places(self) -> list[Path]:
        folders = [self.devkit.absolute() / f"VOC{year}" for year in sorted({2007, *self.years})]
        return folders if type(self) is Devkit else []  # a subclass may read anything

    def _list(self, year: int, image_set: str) -> Path:
        return self.devkit / f"VOC{year}" / "ImageSets" / "Main" / f"{image_set}.txt"

    def _files(self, year: int, image_set: str) -> list[tuple[Path, Path]]:
        folder, listing = self.devkit / f"VOC{year}", self._list(year, image_set)
        if not listing.is_file():
            raise UserError(
                f"There is no {listing}. Point data.root at your VOCdevkit folder, "
                "or add data.download=true to download it there."
            )
        names = [name for _, name in read_lines(listing)]
        if not names:
            raise UserError(f"{listing}: the split is empty.")
        return [(folder / f"Annotations/{n}.xml", folder / f"JPEGImages/{n}.jpg") for n in names]

    def _records(self, year: int, image_set: str, problems: Problems) -> list[Record]:
        records = []
        for annotation, image in progress(self._files(year, image_set), "Reading annotations"):
            with problems.collecting():
                record = voc.read_file(annotation)
                record.image = image if image.exists() else None
                records.append(record)
        return records

    def _is_whole(self, year: int, image_set: str) -> bool:
        return self._list(year, image_set).is_file() and all(
            path.exists() for pair in self._files(year, image_set) for path in pair
        )

    def _fetch(self, year: int, image_set: str) -> None:
        from torchvision.datasets.voc import DATASET_YEAR_DICT, VOCDetection  # slow to import

        place = self.devkit.parent
        if self.devkit.name != "VOCdevkit":
            raise UserError(f"data.download needs {self.devkit} to be called VOCdevkit.")
        archive = DATASET_YEAR_DICT["2007-test" if image_set == "test" else str(year)]
        try:
            self.devkit.mkdir(parents=True, exist_ok=True)
            with FileLock(self.devkit / ".download.lock"):  # jobs side by side download once
                if not self._is_whole(year, image_set):
                    VOCDetection(place, str(year), image_set, download=True)
        except (OSError, RuntimeError, tarfile.TarError) as error:
            raise UserError(
                f"Cannot download {archive['url']}: {error}\n"
                f"Get {archive['filename']} (MD5 {archive['md5']}) from a mirror, put it in "
                f"{place}, and run this command again."
            ) from error
