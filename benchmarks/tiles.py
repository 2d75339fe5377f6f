"""Photos joined ten at a time into one large image, against the same photos apart.

    python benchmarks/tiles.py CHECKPOINT FOLDER SPLIT

It takes the split's photos of the commonest size, in two rows of five, and scores by COCO's rule.
"""

import argparse
import time
from collections import Counter
from pathlib import Path

import numpy as np

from yolo_lightning import Detector, YoloDataModule
from yolo_lightning.boxes import Objects
from yolo_lightning.data.samples import Sample
from yolo_lightning.metrics.coco import coco_ap

ROWS, COLUMNS = 2, 5


def joined(photos: list[Sample]) -> tuple[np.ndarray, Objects]:
    width, height = photos[0].size
    image, boxes = np.empty((ROWS * height, COLUMNS * width, 3), np.uint8), []
    for (row, column), photo in zip(np.ndindex(ROWS, COLUMNS), photos, strict=True):
        left, top = column * width, row * height
        image[top : top + height, left : left + width] = photo.read()
        boxes.append(photo.objects.boxes + np.array([left, top] * 2))
    labels = np.concatenate([photo.objects.labels for photo in photos])
    difficult = np.concatenate([photo.objects.difficult for photo in photos])
    return image, Objects(np.vstack(boxes), labels, difficult)


def main(checkpoint: Path, folder: Path, split: str) -> None:
    data = YoloDataModule(folder).data
    size = Counter(each.size for each in data.splits[split]).most_common(1)[0][0]
    photos, count = [each for each in data.splits[split] if each.size == size], ROWS * COLUMNS
    groups = [photos[n : n + count] for n in range(0, len(photos) - count + 1, count)]
    apart = [(photo.read(), photo.objects) for group in groups for photo in group]
    together = list(map(joined, groups))
    print(f"{len(apart)} photos of {size[0]}×{size[1]}")
    for name, tiles, labelled in [
        ("apart", "auto", apart),
        ("joined", "auto", together),
        ("joined, tiles=false", False, together),
    ]:
        detector = Detector.load(checkpoint, min_score=0.001, tiles=tiles)
        assert detector.classes == data.classes
        (images, objects), began = zip(*labelled, strict=True), time.perf_counter()
        found = detector(list(images))
        seconds, figures = (
            time.perf_counter() - began,
            coco_ap(found, objects, len(data.classes))[1],
        )
        print(f"{name:<20} AP50 {figures['ap50']:.3f}  AP {figures['ap']:.3f}  {seconds:.1f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("split", choices=["val", "test"])
    main(**vars(parser.parse_args()))
