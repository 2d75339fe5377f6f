"""Which images belong to which split, from the user's keys, the files' own word, or names."""

import os
from collections import Counter, defaultdict
from pathlib import Path

from yolo_lightning.data.folder import (
    Folder,
    folders_below,
    parts_of,
    split_of_folders,
    split_of_name,
)
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.records import Annotations, Record
from yolo_lightning.data.samples import SPLITS
from yolo_lightning.data.split_lists import SplitLists
from yolo_lightning.errors import UserError

Splits = dict[str, list[Record]]

_KEYS = "Say which is which with data.train=, data.val= and data.test= (data.train=. takes all)."


def assign_splits(
    annotations: Annotations, folder: Folder, given: dict[str, Path], problems: Problems
) -> tuple[Splits, str]:
    """The splits, and in words where they came from."""
    records, named = annotations.records, _by_names(annotations.records, folder)
    lists, originals = SplitLists(records, folder), _originals(records)
    if given:
        splits, source = _select({k: [v] for k, v in given.items()}, records, lists, problems)
    elif declared := _declared_paths(annotations, folder):
        splits, source = _select(declared, records, lists, problems)
        for split in annotations.split_paths.keys() - declared.keys():
            if split in named:
                splits[split] = named[split]
            else:
                problems.note("splits that are not there", f"{annotations.split_origin}: {split}")
    elif listed := lists.find(plain_only="train" in named and len(named) > 1):
        splits, source = _select(listed, records, lists, problems)
    else:
        splits, source = named, "splits by folder and file names" if named else "no splits"
        if "train" in named and (rest := _rest(records, named, originals)):
            raise UserError(
                f"{named['train'][0].origin} seems to be in a train split, "
                f"but {rest[0].origin} in none. {_KEYS}"
            )

    rest = _rest(records, splits, originals)
    if "train" not in splits and rest:
        splits["train"], rest = rest, []
    for record in rest:
        problems.note("annotated images in no split, left out", str(record.image or record.origin))
    return _without_overlap(_without_repeats(splits, originals, problems), problems), source


def _originals(records: list[Record]) -> dict[Record, Record]:
    """Where several files annotate an image exactly alike, the first of them for each."""
    counts = Counter(record.image for record in records)
    first: dict[object, Record] = {}
    originals = {}
    for each in (record for record in records if record.image and counts[record.image] > 1):
        boxes = frozenset((box.name, box.corners, box.difficult) for box in each.boxes)
        originals[each] = first.setdefault((each.image, each.size, boxes), each)
    return originals


def _rest(records: list[Record], splits: Splits, originals: dict[Record, Record]) -> list[Record]:
    placed = {originals.get(each, each) for members in splits.values() for each in members}
    return [record for record in records if originals.get(record, record) not in placed]


def _without_repeats(splits: Splits, originals: dict[Record, Record], problems: Problems) -> Splits:
    kept: dict[Record, Record] = {}
    result: Splits = {}
    for split in filter(splits.__contains__, reversed(SPLITS)):  # so a scored image keeps its id
        members = [kept.setdefault(originals.get(each, each), each) for each in splits[split]]
        for record, other in zip(splits[split], members, strict=True):
            if record is not other:
                message = f"{record.origin} repeats {other.origin} for {record.name}"
                problems.note("images annotated twice alike, read once", message)
        result[split] = list(dict.fromkeys(members))
    return result


def _by_names(records: list[Record], folder: Folder) -> Splits:
    """By what the annotation file says, else by the innermost folder named for a split."""
    splits: Splits = defaultdict(list)
    for record in records:
        places = [*folders_below(record.image or record.origin, folder.root)]
        places += folders_below(record.origin, folder.root)
        if split := record.split or split_of_folders(places):
            splits[split].append(record)
    return dict(splits)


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
    paths: dict[str, list[Path]], records: list[Record], lists: SplitLists, problems: Problems
) -> tuple[Splits, str]:
    """A path is a folder, an annotation file, or a list of images."""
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
            elif path in lists.origins:
                members += [record for record in records if record.origin == path]
            else:
                members += lists.read(path, problems)
        splits[split] = list(dict.fromkeys(members))
        if not members:
            problems.error(f"{paths[split][0]}: the {split} split has no annotated images.")
    return splits, "; ".join(f"{k} {_shown(paths[k], lists.folder.root)}" for k in splits)


def _shown(paths: list[Path], root: Path) -> str:
    more = f" and {len(paths) - 3} more" if len(paths) > 3 else ""
    return ", ".join(os.path.relpath(path, root) for path in paths[:3]) + more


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
