"""Finding the image that each annotation is for."""

import re
from collections import defaultdict
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from yolo_lightning.data.folder import (
    AmbiguousNameError,
    Folder,
    file_name,
    folders_below,
    parts_of,
    split_of_folders,
    stem,
)
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Record, clean_name
from yolo_lightning.data.text import read_lines
from yolo_lightning.errors import UserError

_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}(-|__)")  # Label Studio's
_STRAYS = "annotations whose image is missing, but has a namesake in another folder, ignored"


class Pairing:
    def __init__(self, folder: Folder) -> None:
        self.folder, self.index = folder, folder.image_index

    def with_images(self, records: list[Record], problems: Problems) -> list[Record]:
        """The records, each with its image if there is one, and without strays."""
        found = []
        for record in records:
            with problems.collecting():
                images = (self._find(name, record) for name in record.references or [record.name])
                record.image = next(filter(None, images), None)
                found.append(record)
        taken = {record.image for record in found}
        for record in (each for each in found if not each.image):
            if (image := self.renamed(record.name)) and image not in taken:
                record.image = image
                kind = "images matched without Label Studio's prefix"
                problems.note(kind, f"{image} for {record.name}")

        strays = self._strays([record for record in found if record.image])
        for record in filter(strays.__contains__, found):
            problems.note(_STRAYS, f"{record.origin} is not for {record.image}")
        return [record for record in found if record not in strays]

    def renamed(self, reference: str) -> Path | None:
        """The one image whose name differs from this one by an upload's prefix."""
        name, prefixed = _before_upload(file_name(reference))
        images = self._by_original_name.get((name, not prefixed), [])
        return images[0] if len(images) == 1 else None

    def _find(self, reference: str, record: Record) -> Path | None:
        try:
            return self.index.find(reference, record.origin)
        except AmbiguousNameError as error:
            if all(self._in_other_split(record, image) for image in error.candidates):
                return error.candidates[0]  # which makes it a stray
            listed = [path for path in error.candidates if clean_name(path.name) in self._listed]
            if len(listed) != 1:
                raise
            return listed[0]

    def _strays(self, records: list[Record]) -> set[Record]:
        """Those whose own image is gone, so that the name led to another folder's."""
        places = {
            each: (self._folders(each.origin), self._folders(each.image or each.origin))
            for each in records
        }
        shared = {pair: len({*pair[0]} & {*pair[1]}) for pair in set(places.values())}
        most: dict[tuple[int, tuple[str, ...]], int] = defaultdict(int)
        for pair, count in shared.items():
            for side in enumerate(pair):
                most[side] = max(most[side], count)
        # Both folders have a partner whose name is more like their own.
        odd = {pair for pair, n in shared.items() if all(n < most[s] for s in enumerate(pair))}
        return {
            record
            for record, pair in places.items()
            if record.image
            and (pair in odd or self._in_other_split(record, record.image))
            and parts_of(record.name)[-2:-1] != [record.image.parent.name]
        }

    def _in_other_split(self, record: Record, image: Path) -> bool:
        own = split_of_folders(self._folders(record.origin))
        return own in self._splits and split_of_folders(self._folders(image)) not in (own, None)

    def _folders(self, path: Path) -> tuple[str, ...]:
        return folders_below(path, self.folder.root)

    @cached_property
    def _splits(self) -> set[str | None]:
        """Those that have a folder of images."""
        return set(map(split_of_folders, set(map(self._folders, self.folder.images)))) - {None}

    @cached_property
    def _by_original_name(self) -> dict[tuple[str, bool], list[Path]]:
        images = defaultdict(list)
        for image in self.folder.images:
            images[_before_upload(image.name)].append(image)
        return images

    @cached_property
    def _listed(self) -> set[str]:
        """The file names in lists such as train.txt, whose extensions tell a.jpg from a.png."""
        names: set[str] = set()
        for path in self.folder.files(".txt"):
            if not self.index.key(path.name):
                with suppress(UserError):
                    names.update(file_name(line.strip('"')) for _, line in read_lines(path))
        return names


def _before_upload(name: str) -> tuple[str, bool]:
    """What uploading keeps of a name, and whether it has an upload's prefix."""
    name = stem(name).casefold()
    prefix = _UPLOAD_PREFIX.match(name)
    kept = name[prefix.end() if prefix else 0 :].replace(" ", "_")
    return re.sub(r"[^-\w.]", "", kept), bool(prefix)
