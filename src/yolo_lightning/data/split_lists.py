"""Text files that list a split's images, such as train.txt or person_test.txt."""

import re
from collections import defaultdict
from pathlib import Path

from yolo_lightning.data.folder import Folder, Index, file_name, split_of_name
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Record
from yolo_lightning.data.text import read_lines, read_start

# In the devkit's lists by class, a name is followed by 1, by 0 if difficult, or by -1 if absent.
_FLAGGED = re.compile(r"(.*\S)\s+(-1|0|1)")
# Other tools put the annotation's file, or its boxes, after the name.
_FOLLOWED = re.compile(r"(.*?\.\w+)(\s+(\S+\.(xml|txt|json)|\d+(,\d+){4}))+")


class SplitLists:
    def __init__(self, records: list[Record], folder: Folder) -> None:
        self.folder, self.origins = folder, {record.origin for record in records}
        self.by_place: dict[Path, list[Record]] = defaultdict(list)
        for record in records:
            place = record.image or record.origin.parent / file_name(record.name)
            self.by_place[place].append(record)
        self.index = Index(self.by_place, folder.root)

    def find(self, plain_only: bool) -> dict[str, list[Path]]:
        """By split. Lists with other words in their names stand in where plain ones are missing."""
        plain: dict[str, list[Path]] = defaultdict(list)
        others: dict[str, list[Path]] = defaultdict(list)
        for path in self.folder.files(".txt"):
            in_devkit = path.parent.parent.name.lower() == "imagesets"
            if path in self.origins or (in_devkit and path.parent.name.lower() != "main"):
                continue
            split = split_of_name(path.stem, allow_other_words=False)
            if split and not path.stem.lower().startswith("train_"):  # VOC has a class train
                plain[split].append(path)
            elif not plain_only and (split := self._split_of(path)):
                others[split].append(path)
        # trainval.txt joins train.txt, and gives back to val whatever val.txt lists.
        return {k: v for k, v in others.items() if k == "test" or "train" not in plain} | plain

    def read(self, path: Path, problems: Problems) -> list[Record]:
        members: list[Record] = []
        with problems.collecting():
            for number, line in read_lines(path):
                name, absent = self._entry(line)
                image = self.folder.image_index.find(name, path) if absent else None
                if image and image not in self.by_place:  # it has no objects, and so no file
                    self.by_place[image] = [Record(path, name, image, [])]
                if place := image or self.index.find(name, path):
                    members += self.by_place[place]
                elif absent:
                    problems.note("listed images that are not there", f"{path}, line {number}")
                elif not line.startswith("#"):
                    problems.error(f"{path}, line {number}: there is no annotation for {name}.")
        return members

    def _entry(self, line: str) -> tuple[str, bool]:
        """The image's name, and whether the line says that it lacks the list's class."""
        if not self._knows(line.strip('"')):
            if flagged := _FLAGGED.fullmatch(line):
                return flagged[1], flagged[2] == "-1"
            if followed := _FOLLOWED.fullmatch(line):
                return followed[1], False
        return line.strip('"'), False

    def _knows(self, reference: str) -> bool:
        name = file_name(reference)
        return bool(self.index.key(name) or self.folder.image_index.key(name))

    def _split_of(self, path: Path) -> str | None:
        """If the file is named for a split, and most of its first lines name images."""
        ending = split_of_name(path.stem.rpartition("_")[2])
        if not (split := ending or split_of_name(path.stem)):
            return None
        lines = [line.strip() for line in read_start(path).splitlines() if line.strip()][:20]
        if not any(map(_FLAGGED.fullmatch, lines)):  # then train_val.txt is no class's list
            split = split_of_name(path.stem) or split
        known = sum(self._knows(self._entry(line)[0]) for line in lines)
        return split if 2 * known > len(lines) else None
