"""Which images belong to which split, from the user's keys, the files' own word, or names."""

import os
from collections import defaultdict
from pathlib import Path

from yolo_lightning.data.folder import Folder, Index, folders_below, parts_of, split_of_name
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Record
from yolo_lightning.data.samples import SPLITS
from yolo_lightning.data.text import read_lines
from yolo_lightning.errors import UserError

Splits = dict[str, list[Record]]

_KEYS = "Say which is which with data.train=, data.val= and data.test= (data.train=. takes all)."


def assign_splits(
    annotations: Annotations, folder: Folder, given: dict[str, Path], problems: Problems
) -> tuple[Splits, str]:
    """The splits, and in words where they came from."""
    records, named = annotations.records, _by_names(annotations.records, folder)
    if given:
        splits, source = _select({k: [v] for k, v in given.items()}, records, folder, problems)
    elif declared := _declared_paths(annotations, folder):
        splits, source = _select(declared, records, folder, problems)
        for split in annotations.split_paths.keys() - declared.keys():
            if split in named:
                splits[split] = named[split]
            else:
                problems.note("splits that are not there", f"{annotations.split_origin}: {split}")
    elif lists := _list_files(annotations, folder):
        splits, source = _select(lists, records, folder, problems)
    else:
        splits, source = named, "splits by folder and file names" if named else "no splits"
        if "train" in named and (rest := _rest(records, named)):
            raise UserError(
                f"{named['train'][0].origin} seems to be in a train split, "
                f"but {rest[0].origin} in none. {_KEYS}"
            )

    rest = _rest(records, splits)
    if "train" not in splits and rest:
        splits["train"], rest = rest, []
    for record in rest:
        problems.note("annotated images in no split, left out", str(record.image or record.origin))
    return _without_overlap(splits, problems), source


def _rest(records: list[Record], splits: Splits) -> list[Record]:
    placed = {record for members in splits.values() for record in members}
    return [record for record in records if record not in placed]


def _by_names(records: list[Record], folder: Folder) -> Splits:
    """By a COCO file's name, else by the innermost folder named for a split."""
    splits: Splits = defaultdict(list)
    for record in records:
        places = [*folders_below(record.image or record.origin, folder.root)]
        places += folders_below(record.origin, folder.root)
        votes = [split_of_name(place, allow_other_words=False) for place in places]
        votes.append(split_of_name(record.origin.stem) if record.id is not None else None)
        if split := next(filter(None, reversed(votes)), None):
            splits[split].append(record)
    return dict(splits)


def _list_files(annotations: Annotations, folder: Folder) -> dict[str, list[Path]]:
    """Files such as train.txt. The devkit's other tasks, and its lists by class, are not ours."""
    labels = {record.origin for record in annotations.records}
    lists: dict[str, list[Path]] = defaultdict(list)
    for path in folder.files(".txt"):
        task = (
            path.parent.name.lower() if path.parent.parent.name.lower() == "imagesets" else "main"
        )
        if path in labels or task != "main" or path.stem.lower().startswith("train_"):
            continue
        if split := split_of_name(path.stem, allow_other_words=False):
            lists[split].append(path)
    # trainval.txt joins train.txt, and gives back to val whatever val.txt lists.
    return dict(lists)


def _declared_paths(annotations: Annotations, folder: Folder) -> dict[str, list[Path]]:
    """A data.yaml's paths are often someone else's, so look for their tails in this folder."""
    found: dict[str, list[Path]] = {}
    for split, references in annotations.split_paths.items():
        assert annotations.split_origin is not None
        bases = annotations.split_origin.parent, folder.root
        paths = []
        for reference in references:
            parts = [part for part in parts_of(reference) if part != ".."]
            # A tail must keep the word for the split: `images` alone could be every split's.
            named = [index for index, part in enumerate(parts) if split_of_name(part)]
            tails = (parts[start:] for start in range((named or [len(parts) - 1])[-1] + 1))
            places = (base.joinpath(*tail) for tail in tails for base in bases)
            paths.append(next((p for p in places if _within(p, folder) and p.exists()), None))
        if all(paths):
            found[split] = [path for path in paths if path]
    return found if "train" in found else {}


def _within(path: Path, folder: Folder) -> bool:
    return path.is_relative_to(folder.root)


def _select(
    paths: dict[str, list[Path]], records: list[Record], folder: Folder, problems: Problems
) -> tuple[Splits, str]:
    """A path is a folder, an annotation file, or a list of images."""
    by_place: dict[Path, list[Record]] = defaultdict(list)
    for record in records:
        by_place[record.image or record.origin.parent / parts_of(record.name)[-1]].append(record)
    index, origins = Index(by_place, folder.root), {record.origin for record in records}

    splits: Splits = {}
    for split in filter(paths.__contains__, SPLITS):
        members: list[Record] = []
        for path in paths[split]:
            if path.is_dir():
                inside = os.path.join(path, "")  # noqa: PTH118 - with its last separator
                members += [
                    record
                    for record in records
                    if str(record.origin).startswith(inside) or str(record.image).startswith(inside)
                ]
            elif path in origins:
                members += [record for record in records if record.origin == path]
            else:
                members += [
                    each for place in _listed(path, index, problems) for each in by_place[place]
                ]
        splits[split] = list(dict.fromkeys(members))
        if not members:
            problems.error(f"{paths[split][0]}: the {split} split has no annotated images.")
    shown = (f"{k} {', '.join(os.path.relpath(p, folder.root) for p in paths[k])}" for k in splits)
    return splits, "; ".join(shown)


def _listed(path: Path, index: Index, problems: Problems) -> list[Path]:
    places = []
    with problems.collecting():
        for number, line in read_lines(path):
            if place := index.find(line.strip('"'), path):
                places.append(place)
            elif not line.startswith("#"):
                problems.error(f"{path}, line {number}: there is no annotation for {line}.")
    return places


def _without_overlap(splits: Splits, problems: Problems) -> Splits:
    """Nothing that is scored is trained on, and nothing that is tested picks a checkpoint."""
    members = {split: set(records) for split, records in splits.items()}
    for split in ("val", "test"):
        if members.get("train") and members.get(split, set()) >= members["train"]:
            problems.note("splits that only repeat train, dropped", split)
            del members[split]
    result: Splits = {}
    later: set[Record] = set()
    for split in filter(members.__contains__, reversed(SPLITS)):
        for record in splits[split]:
            if record in later and not (split == "train" and record in members.get("val", ())):
                problems.note(f"test images also listed in {split}, taken out of it", record.name)
        if kept := [record for record in splits[split] if record not in later]:
            result[split] = kept
        later |= members[split]
    return {split: result[split] for split in SPLITS if split in result}
