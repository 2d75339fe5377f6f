"""Taking a validation split from training images."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from yolo_lightning.data.near_copies import (
    earlier_look_alikes,
    name_order,
    near_copy_groups,
    same_source_groups,
)
from yolo_lightning.data.problems import Problems
from yolo_lightning.data.samples import SPLITS, DataSet, Sample


@dataclass(frozen=True, eq=False, slots=True)
class Group:
    """Images that stay on one side."""

    draw: float  # the lowest are held out first
    samples: list[Sample]
    labels: frozenset[int]

    @property
    def size(self) -> int:
        return len(self.samples)


def hold_out(
    samples: Sequence[Sample],
    fraction: float,
    seed: int,
    problems: Problems,
    trained_on: Collection[str] = (),
) -> set[str]:
    """The fingerprints of about `fraction` of the samples, in whole groups of near-copies.

    A hash of each image decides, so adding files to a large set moves almost nothing.
    """
    samples = [sample for sample in samples if sample.digest]  # the others' files are missing
    if len(samples) < 2:
        return set()
    learnt = set(trained_on)
    groups = [_group(each, seed) for each in _gather(samples, near_copy_groups(samples))]
    choice = Choice(groups, _unseen(groups, learnt), fraction)
    if choice.size < choice.wanted / 2 and (large := choice.too_large()):
        pieces = [
            piece
            for group in choice.candidates
            if group in large
            for piece in _cut(group, fraction, seed)
        ]
        groups = [group for group in groups if group not in large] + pieces
        candidates = [group for group in choice.candidates if group not in large] + pieces
        choice = Choice(groups, _unseen(candidates, learnt), fraction)
        _note_leaks(samples, choice.fingerprints(), problems)
    elif choice.size > 2 * choice.wanted:
        problems.note(
            "hold-outs larger than data.val_fraction, to keep near-copies together",
            f"{choice.size:,} of {len(samples):,} images",
        )
    return choice.fingerprints()


def with_validation(data: DataSet, held: Collection[str]) -> DataSet:
    """`data` with the training images that have these fingerprints moved to val."""
    held, train = set(held), data.splits.get("train", [])
    moved = [sample for sample in train if sample.fingerprint in held]
    if not moved:
        return data
    splits = data.splits | {
        "train": [sample for sample in train if sample.fingerprint not in held],
        "val": data.splits.get("val", []) + moved,
    }
    return replace(data, held_out=True, splits={s: splits[s] for s in SPLITS if s in splits})


def format1_hold_out(samples: Sequence[Sample], fraction: float, seed: int) -> set[str]:
    """What runs in the first format held out. They did not record it, so this must not change."""
    draws = [_draw(sample.digest, seed) for sample in samples]
    distinct = sorted(set(draws))
    if len(distinct) < 2 or not fraction:
        return set()
    threshold = min(max(fraction, distinct[1]), distinct[-1])
    return {each.fingerprint for each, draw in zip(samples, draws, strict=True) if draw < threshold}


class Choice:
    """Which groups are held out. Train always keeps some images, and some of every class."""

    def __init__(self, groups: list[Group], candidates: list[Group], fraction: float) -> None:
        self.candidates = sorted(candidates, key=lambda group: group.draw)
        self.fraction, self.total = fraction, sum(group.size for group in groups)
        self.wanted = min(max(round(fraction * self.total), 1), self.total - 1)
        self.most = min(max(self.total / 2, 1.5 * self.wanted), self.total - 1)
        self.groups_with = Counter(label for group in groups for label in group.labels)

        # The draws alone are used where they will do, since they move nothing as files are added.
        self._clear()
        for group in self.candidates:
            if group.draw < self.fraction and self._can_take(group):
                self._take(group)
        if abs(self.size - self.wanted) > self.wanted / 10 or any(
            self._new_classes(group) and self._can_take(group) for group in self.candidates
        ):
            self._clear()
            self._cover_classes()
            self._fill()

    def fingerprints(self) -> set[str]:
        return {sample.fingerprint for group in self.held for sample in group.samples}

    def too_large(self) -> set[Group]:
        """The groups that cannot be held out whole: most of the data, or all of a class."""
        return {
            group
            for group in self.candidates
            if group.size > self.most
            or (group.size > 1 and any(self.groups_with[label] == 1 for label in group.labels))
        }

    def _cover_classes(self) -> None:
        having = defaultdict(list)
        for group in self.candidates:
            for label in group.labels:
                having[label].append(group)
        limit = self.wanted + max(1, self.wanted // 4)
        # Rare classes first, as their images often show common ones too. Draws break ties, since
        # a class's number depends on which splits were read.
        for label in sorted(having, key=lambda n: (len(having[n]), [g.draw for g in having[n]])):
            if self.held_with[label]:
                continue
            room = limit - self.size
            if len(self.held) < 2:  # one whole clip may fill the limit with a single class
                room = max(room, min(self.wanted, 2 * self.wanted - self.size))
            if fitting := [g for g in having[label] if g.size <= room and self._can_take(g)]:
                drawn = [group for group in fitting if group.draw < self.fraction]
                self._take(max(drawn or fitting, key=lambda g: self._new_classes(g) / g.size))

    def _fill(self) -> None:
        for group in self.candidates:
            if self.size >= self.wanted:
                return
            if self.size + group.size <= 1.1 * self.wanted and self._can_take(group):
                self._take(group)
        # All that is left overshoots. Twice the wanted size counts as no worse than half of it.
        smallest = min(filter(self._can_take, self.candidates), key=lambda g: g.size, default=None)
        if smallest and (self.size + smallest.size) * self.size < self.wanted**2:
            self._take(smallest)

    def _new_classes(self, group: Group) -> int:
        return sum(not self.held_with[label] for label in group.labels)

    def _can_take(self, group: Group) -> bool:
        return (
            group not in self.held
            and self.size + group.size <= self.most
            and all(self.held_with[label] + 1 < self.groups_with[label] for label in group.labels)
        )

    def _take(self, group: Group) -> None:
        self.held.add(group)
        self.held_with.update(group.labels)
        self.size += group.size

    def _clear(self) -> None:
        self.held: set[Group] = set()
        self.held_with: Counter[int] = Counter()
        self.size = 0


def _draw(digest: bytes, seed: int) -> float:
    return int.from_bytes(hashlib.sha256(b"%d:" % seed + digest).digest()[:6], "big") / 2**48


def _gather(samples: Sequence[Sample], numbers: np.ndarray) -> Iterable[list[Sample]]:
    members = defaultdict(list)
    for number, sample in zip(numbers.tolist(), samples, strict=True):
        members[number].append(sample)
    return members.values()


def _group(samples: list[Sample], seed: int) -> Group:
    draws = {_draw(sample.digest, seed) for sample in samples}
    # The lowest of many draws is low. Uncorrected, val would be mostly the largest groups.
    draw = 1 - (1 - min(draws)) ** len(draws)
    easy = (sample.objects.labels[~sample.objects.difficult].tolist() for sample in samples)
    return Group(draw, samples, frozenset().union(*easy))


def _unseen(groups: list[Group], learnt: set[str]) -> list[Group]:
    """The groups without a learnt image, or all if there are none."""
    return [g for g in groups if learnt.isdisjoint(s.fingerprint for s in g.samples)] or groups


def _cut(group: Group, fraction: float, seed: int) -> list[Group]:
    """Pieces whose draws rise with their distance from one place, so that a run is held out."""
    samples = sorted(group.samples, key=name_order)
    pieces = [_group(each, seed) for each in _gather(samples, same_source_groups(samples))]
    centre = fraction / 2 + (1 - fraction) * _draw(b"", seed)
    return [
        replace(piece, draw=2 * abs((place + 0.5) / len(pieces) - centre))
        for place, piece in enumerate(pieces)
    ]


def _note_leaks(samples: Sequence[Sample], held: set[str], problems: Problems) -> None:
    sides = np.array([sample.fingerprint in held for sample in samples])
    for index, other in earlier_look_alikes(samples, sides).items():
        problems.note(
            "held-out images with a near-copy in train, as too few images differ",
            f"{samples[index].origin} looks like {samples[other].origin}",
        )
