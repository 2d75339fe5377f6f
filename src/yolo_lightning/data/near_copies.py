"""Finding images that are nearly the same: edited copies, and consecutive frames of a video."""

import os
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import cv2
import numpy as np

from yolo_lightning.data.samples import Sample

THUMBNAIL = 32  # pixels a side
ALIKE = 0.8  # the cosine between the signatures of near-copies
PAGES_ALIKE = 0.95  # different receipts and forms share a layout, so they have to be closer
FRAMES_ALIKE = 0.5  # enough for the next frame, amid a video
ALL_PAIRS = 6000  # up to this many images, every pair is compared
_TREES, _BLOCK = 8, 256
_LENGTH = 127  # of a signature. Whole numbers give equal sums on every machine

# A signature is a thumbnail's lowest DCT coefficients: 8×8 of brightness, 4×4 of two colour axes.
_PLACES = [(p, r, c) for p, side in enumerate((8, 4, 4)) for r, c in np.ndindex(side, side)]
_PLANE, _ROW, _COLUMN = np.array(_PLACES).T
_TRANSPOSED = np.array([_PLACES.index((p, c, r)) for p, r, c in _PLACES])
_FLIPS = np.array([(-1) ** n for n in (0 * _ROW, _ROW, _COLUMN, _ROW + _COLUMN)], np.float32)
# Unrelated photos share their broad shading, and the straight bands of horizons and borders.
_WEIGHTS = np.hypot(_ROW, _COLUMN) * np.where(_ROW * _COLUMN, 1, 0.3)
_COLOUR_AXES = np.array([(0.3, 0.59, 0.11), (0.7, -0.59, -0.11), (-0.3, -0.59, 0.89)])
_COSINES = np.cos(np.outer(np.arange(8), np.arange(THUMBNAIL) + 0.5) * np.pi / THUMBNAIL)
_COSINES[0] /= np.sqrt(2)


def signature_of(image: np.ndarray) -> bytes:
    """96 bytes that change little when the image is edited. A blank image has none."""
    thumbnail = cv2.resize(image, (THUMBNAIL, THUMBNAIL), interpolation=cv2.INTER_AREA)
    planes = (_COLOUR_AXES @ thumbnail.reshape(-1, 3).T).reshape(3, THUMBNAIL, THUMBNAIL)
    weighted = (_COSINES @ planes @ _COSINES.T)[_PLANE, _ROW, _COLUMN] * _WEIGHTS
    total = np.abs(weighted).sum()
    if total < 1:
        return b""
    # The root keeps one strong edge from outweighing the rest of the picture.
    unit = np.sign(weighted) * np.sqrt(np.abs(weighted) / total)
    paper = (planes[0] > 150) & (np.abs(planes[1:]).max(axis=0) < 12)  # light and grey
    length = _LENGTH * (np.sqrt(ALIKE / PAGES_ALIKE) if paper.mean() > 0.9 else 1)
    return (unit * length).round().astype(np.int8).tobytes()


def near_copy_groups(samples: Sequence[Sample]) -> np.ndarray:
    """A group number for each sample. A chain of near-copies, such as a video, is one group."""
    links = [_consecutive_frames(samples)]
    for rows, columns, cosines in _compare(samples):
        first, second = np.nonzero(cosines >= ALIKE)
        if len(first) > len(rows) + len(columns):  # a few links join the same images as all would
            members = np.concatenate([rows, columns])
            groups = _components(len(members), first, second + len(rows))
            links.append((members, members[_first_equal(groups.tolist())]))
        else:
            links.append((rows[first], columns[second]))
    links.append((np.arange(len(samples)), _first_equal(same_source_groups(samples).tolist())))
    return _components(len(samples), *np.concatenate(links, axis=1))


def same_source_groups(samples: Sequence[Sample]) -> np.ndarray:
    """Group numbers from equal bytes and Roboflow's names alone, without a look at the pixels."""
    by_bytes = _first_equal(sample.digest or None for sample in samples)
    return _components(len(samples), by_bytes, _first_equal(roboflow_sources(samples)))[by_bytes]


def earlier_look_alikes(samples: Sequence[Sample], sides: np.ndarray) -> dict[int, int]:
    """For each sample that looks like some on a lower side: its index → that of the closest."""
    closest, best = np.zeros(len(samples), int), np.zeros(len(samples))
    for rows, columns, cosines in _compare(samples):
        for own, others, table in (rows, columns, cosines), (columns, rows, cosines.T):
            table = table * (sides[own, None] > sides[others])
            better = table.max(axis=1) > best[own]
            best[own[better]] = table[better].max(axis=1)
            closest[own[better]] = others[table[better].argmax(axis=1)]
    return {int(index): int(closest[index]) for index in np.flatnonzero(best >= ALIKE)}


def roboflow_sources(samples: Sequence[Sample]) -> list[str | None]:
    """The photo that each sample was made from, if it is named `PHOTO.rf.HASH`."""
    names = (sample.origin.replace(os.sep, "/").rpartition("/")[2] for sample in samples)
    sources = [name.partition(".rf.")[0] if ".rf." in name else None for name in names]
    files = defaultdict(set)
    for source, sample in zip(sources, samples, strict=True):
        if source:
            files[source].add(sample.digest or sample.name)
    if not files:
        return sources
    # Roboflow makes equally many versions of each photo, and 50 at most. Far more files than
    # that are unrelated uploads with a name such as `image.jpg`.
    usual = np.quantile([len(each) for each in files.values()], 0.5, method="lower")
    most = np.clip(3 * usual, 10, 50) if len(files) > 1 else 10
    return [source if source and len(files[source]) <= most else None for source in sources]


def name_order(sample: Sample) -> tuple[str, bytes]:
    """A sort key that puts frame 9 before frame 10."""
    name = f"{sample.path or ''}/{sample.name}"
    return re.sub(r"\d+", lambda number: number[0].zfill(20), name), sample.digest


def _consecutive_frames(samples: Sequence[Sample]) -> tuple[np.ndarray, np.ndarray]:
    """Links that carry a video through fast motion, where one frame is less like the next."""
    order, signatures = _signatures(samples, name_order)
    cosines = np.einsum("nd,nd->n", signatures[:-1], signatures[1:], dtype=np.int32) / _LENGTH**2
    # In a video, most of the 33 steps around a frame are between near-copies.
    alike = np.convolve(np.pad(cosines >= ALIKE, 17), np.ones(33), "valid")[1:-1]
    steps = np.flatnonzero((cosines >= FRAMES_ALIKE) & (alike > 16))
    return order[steps], order[steps + 1]


def _signatures(
    samples: Sequence[Sample], key: Callable[[Sample], Any]
) -> tuple[np.ndarray, np.ndarray]:
    """The indices (n,) of the samples that have one, sorted by `key`, and theirs (n, 96)."""
    known = [index for index, sample in enumerate(samples) if sample.signature]
    known.sort(key=lambda index: key(samples[index]))
    joined = b"".join(samples[index].signature or b"" for index in known)
    return np.array(known, int), np.frombuffer(joined, np.int8).reshape(-1, len(_PLACES))


def _compare(samples: Sequence[Sample]) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Indices (n,) and (m,), and their cosines (n, m) under the best of the 8 flips and turns."""
    indices, signatures = _signatures(samples, lambda sample: sample.digest)  # whatever their order
    for rows, columns in _candidates([samples[index] for index in indices], signatures):
        own, others = signatures[rows].astype(np.float32), signatures[columns].astype(np.float32)
        turned = np.concatenate([_FLIPS[:, None] * own, _FLIPS[:, None] * own[:, _TRANSPOSED]])
        yield indices[rows], indices[columns], (turned @ others.T).max(axis=0) / _LENGTH**2


def _candidates(
    samples: Sequence[Sample], signatures: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Pairs of blocks of images that are worth comparing."""
    count = len(samples)
    if count <= ALL_PAIRS:
        blocks = [np.arange(count)[start : start + _BLOCK] for start in range(0, count, _BLOCK)]
        yield from ((rows, columns) for n, rows in enumerate(blocks) for columns in blocks[n:])
        return

    by_name = np.array(sorted(range(count), key=lambda index: name_order(samples[index])))
    for start in range(0, count, 64):  # frames of a video are neighbours
        yield by_name[start : start + 64], by_name[start : start + 80]

    # Random projection trees, on a key that flips and turns leave as it is.
    keys = np.abs(signatures).astype(np.float32)
    keys += keys[:, _TRANSPOSED]
    depth = int(np.ceil(np.log2(count / _BLOCK)))
    random = np.random.RandomState(0)  # unlike a Generator, the same in every NumPy
    for directions in random.randint(-8, 9, (_TREES, depth, len(_PLACES))):
        leaves = [np.arange(count)]
        for heights in directions.astype(np.float32) @ keys.T:
            ordered = (leaf[np.argsort(heights[leaf], kind="stable")] for leaf in leaves)
            leaves = [half for leaf in ordered for half in np.array_split(leaf, 2)]
        yield from ((leaf, leaf) for leaf in leaves)


def _first_equal(keys: Iterable[Hashable]) -> np.ndarray:
    """The index at which each key first occurs. None equals nothing."""
    first: dict[Hashable, int] = {}
    found = [n if key is None else first.setdefault(key, n) for n, key in enumerate(keys)]
    return np.array(found, int)


def _components(count: int, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """A number for each of `count` items, equal where links from `first` to `second` join them."""
    # SciPy is slow to import, and most commands do without it.
    from scipy.sparse import coo_array, csgraph  # type: ignore[import-untyped]

    links = coo_array((np.ones(len(first), bool), (first, second)), shape=(count, count))
    return csgraph.connected_components(links, directed=False)[1]
