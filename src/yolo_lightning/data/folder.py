"""The files of a user's folder, and finding the one that a name means."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

from yolo_lightning.data.records import clean_name
from yolo_lightning.errors import UserError
from yolo_lightning.images import IMAGE_SUFFIXES, UNSUPPORTED_SUFFIXES
from yolo_lightning.system.run_outputs import MARKS, run_outputs

MAX_FILES = 5_000_000

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset"), "train"),
    **dict.fromkeys(("val", "valid", "validation", "validate", "validating", "valset"), "val"),
    **dict.fromkeys(("test", "testing", "testset"), "test"),
}
_IMAGE_WORDS = {"images", "image", "img", "imgs", "jpegimages"}
# Words that may stand beside a split's in a folder name: obj_train_data, but not test_tubes.
_FILLER = _IMAGE_WORDS | {"obj", "data", "dataset", "set", "split", "labels", "annotations", "xml"}
_SUFFIXES = IMAGE_SUFFIXES | UNSUPPORTED_SUFFIXES | {".xml", ".txt", ".json"}


class Folder:
    """Everything under `root` except hidden files and what this package's runs wrote."""

    def __init__(
        self,
        root: Path,
        images: Path | None = None,
        names: Path | None = None,
        only: Path | None = None,
    ) -> None:
        """The user may give the images' folder, the class names' file, and `only` one of a type."""
        self.root, self.names = root, names
        self._files: dict[str, list[Path]] = defaultdict(list)
        for path in walk(root):
            self._files[path.suffix.lower()].append(path)
        if only:
            self._files[only.suffix.lower()] = [only]
        self.images = self.files(*IMAGE_SUFFIXES)
        if images:
            self.images = _images_in(images)
        elif not self.images:
            outputs = run_outputs(root.parent)
            for beside in (root.parent / "images", root.parent / "JPEGImages"):
                if beside.is_dir() and (found := _images_in(beside, outputs)):
                    images, self.images = beside, found
                    break
        # So that a message can say why they are not used, unless they have been converted.
        if unsupported := self.files(*UNSUPPORTED_SUFFIXES):
            converted = {path.stem for path in self.images}
            self.images += [path for path in unsupported if path.stem not in converted]
        self.image_root = images or root
        self.image_index = Index(self.images, root)

    def files(self, *suffixes: str) -> list[Path]:
        return sorted((path for each in suffixes for path in self._files.get(each, ())), key=str)


def walk(root: Path, outputs: Iterable[Path] = ()) -> Iterator[Path]:
    """The files under `root`, without hidden ones, `outputs`, and those of the runs on the way."""
    count, skipped = 0, {*outputs}
    if root in skipped:
        return
    for place, folders, files in os.walk(root, onerror=_unreadable, followlinks=True):
        here = Path(place)
        if not MARKS.isdisjoint(files):
            skipped |= run_outputs(here)
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX"))
            and here / name not in skipped
            and not _links_back(here / name)
        )
        count += len(files)
        if count > MAX_FILES:
            raise UserError(f"{root}: a folder is limited to {MAX_FILES:,} files.")
        paths = (here / name for name in sorted(files) if not name.startswith("."))
        yield from (path for path in paths if not skipped or path not in skipped)


def _images_in(root: Path, outputs: Iterable[Path] = ()) -> list[Path]:
    return [path for path in walk(root, outputs) if path.suffix.lower() in IMAGE_SUFFIXES]


def _links_back(folder: Path) -> bool:
    return folder.is_symlink() and any(folder.samefile(parent) for parent in folder.parents)


def _unreadable(error: OSError) -> None:
    raise UserError(f"{error.filename}: {error.strerror}.")


class AmbiguousNameError(UserError):
    def __init__(self, message: str, candidates: Sequence[Path] = ()) -> None:
        super().__init__(message)
        self.candidates = candidates


class Index:
    """Finds files by name, whatever the letter case, extension or folders written before it."""

    def __init__(self, paths: Iterable[Path], root: Path) -> None:
        self.root = root
        self.by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            self.by_stem[stem(path.name).casefold()].append(path)
        # Frames of many videos share their names. Without this, each would be compared with all.
        self.by_folder: dict[tuple[str, str], list[Path]] = defaultdict(list)
        for key, same in self.by_stem.items():
            for path in same if len(same) > 8 else ():
                for part in set(folders_below(path, root)):
                    self.by_folder[key, part].append(path)

    def key(self, name: str) -> str | None:
        """Under which `by_stem` has the files of this name."""
        key = stem(name).casefold()
        # Label Studio writes URLs, and some tools name the labels of a.jpg a.jpg.txt.
        return next(filter(self.by_stem.__contains__, (key, unquote(key), stem(key))), None)

    def find(self, reference: str, near: Path | None = None) -> Path | None:
        """The file that `reference` means when it is written in the file `near`."""
        *written, name = parts_of(reference) or [""]
        key = self.key(name) or ""
        candidates = self.by_stem.get(key, [])
        if len(candidates) < 2:
            return candidates[0] if candidates else None

        written = [part.casefold() for part in written]
        context = {*(folders_below(near, self.root) if near else ())}
        splits = {split_of_name(part) for part in (*context, near.stem if near else "")} - {None}
        narrowed = (self.by_folder.get((key, part)) for part in (*written, *context))
        candidates = min(filter(None, narrowed), key=len, default=candidates)

        def likeness(path: Path) -> tuple[int, ...]:
            folders = folders_below(path, self.root)
            return (
                _shared(folders[::-1], written[::-1]),
                len(context & {*folders}),
                any(split_of_name(part) in splits for part in folders),
                near is not None and path.parent == near.parent,
                clean_name(path.name) in (name, stem(name)),
                stem(path.name) == stem(name),
                not _IMAGE_WORDS.isdisjoint(folders),  # rather than masks
            )

        ranks = [likeness(path) for path in candidates]
        top = max(ranks)
        best = [path for path, rank in zip(candidates, ranks, strict=True) if rank == top]
        if len(best) > 1:
            message = f"{near or 'A name'}: {reference} could be {best[0]} or {best[1]}."
            raise AmbiguousNameError(message, best)
        return best[0]


def parts_of(reference: str) -> list[str]:
    """A path that any system wrote, or an address, in parts."""
    if "?d=" in reference:  # Label Studio's local files
        reference = unquote(reference.partition("?d=")[2])
    elif "://" in reference:
        reference = reference.partition("?")[0]
    return [part for part in re.split(r"[\\/]", clean_name(reference)) if part not in ("", ".")]


def file_name(reference: str) -> str:
    return (parts_of(reference) or [reference])[-1]


def stem(name: str) -> str:
    """Without its extension, if it has one: `img.v2` stays whole."""
    base, dot, suffix = clean_name(name).rpartition(".")
    return base if f"{dot}{suffix}".lower() in _SUFFIXES else base + dot + suffix


def folders_below(path: Path, root: Path) -> tuple[str, ...]:
    return _folders(os.path.dirname(path), str(root))  # noqa: PTH120 - strings are 5× as fast


@lru_cache(maxsize=4096)
def _folders(folder: str, root: str) -> tuple[str, ...]:
    parts, above = Path(folder).parts, Path(root).parts
    shared = _shared(parts, above)
    return tuple(clean_name(part).casefold() for part in parts[shared:])


def _shared(a: Sequence[str], b: Sequence[str]) -> int:
    """How many parts two paths begin with alike."""
    return len(list(takewhile(bool, map(str.__eq__, a, b))))


def split_of_folders(folders: Sequence[str]) -> str | None:
    """The split that the innermost of them is named for."""
    votes = (split_of_name(name, allow_other_words=False) for name in reversed(folders))
    return next(filter(None, votes), None)


@lru_cache(maxsize=4096)
def split_of_name(name: str, allow_other_words: bool = True) -> str | None:
    """The split that a folder or file is named for, as in `valid` or `instances_train2017`."""
    words = set(re.findall(r"[a-z]+", name.lower()))
    splits = {_SPLIT_WORDS[word] for word in words & _SPLIT_WORDS.keys()}
    if splits == {"train", "val"}:
        splits = {"train"}
    plain = allow_other_words or words <= _FILLER | _SPLIT_WORDS.keys()
    return splits.pop() if len(splits) == 1 and plain else None
