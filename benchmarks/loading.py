"""One loader worker with the paper's augmentation at 448 px, beside plain albumentations.

    python benchmarks/loading.py VOCDEVKIT

Thumbnails and 12-megapixel photos are VOC's images, resized. Each side goes over the images three
times; the first pass and the best later one are shown.
"""

import argparse
import hashlib
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch

from yolo_lightning.data.augment import A, Augmentation
from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.devkit import Devkit
from yolo_lightning.data.samples import Request, Sample
from yolo_lightning.grid import encode
from yolo_lightning.system.allocator import keep_freed_memory

SIDE, BATCH = 448, 16
PLAIN = A.Compose(
    [
        A.Affine(scale=(0.8, 1.2), translate_percent=(-0.2, 0.2), p=1),
        A.HorizontalFlip(),
        A.HueSaturationValue(0, 50, 50, p=1),
        A.Resize(SIDE, SIDE),
        A.Normalize(),
        A.ToTensorV2(),
    ],
    A.BboxParams("albumentations", ["labels"], clip=True),
)


def plain_batch(samples: list[Sample], order: BatchPlan) -> object:
    images, targets = [], []
    for sample in (samples[index] for index in order.indices):
        image = cv2.cvtColor(cv2.imread(str(sample.path)), cv2.COLOR_BGR2RGB)
        boxes, labels = sample.to_learn()
        made = PLAIN(image=image, bboxes=boxes, labels=labels)
        images.append(made["image"])
        targets.append(encode(np.reshape(made["bboxes"], (-1, 4)), np.array(made["labels"]), 7))
    return torch.stack(images), np.stack(targets)


def resized(sample: Sample, size: tuple[int, int], folder: Path) -> Sample:
    path = folder / f"{sample.name}_{size[0]}.jpg"
    cv2.imwrite(str(path), cv2.resize(cv2.imread(str(sample.path)), size))
    objects = replace(sample.objects, boxes=sample.objects.boxes / (sample.size * 2) * (size * 2))
    return Sample(sample.name, size, objects, path, hashlib.sha256(path.read_bytes()).digest())


def speeds(make: Callable[[BatchPlan], object], count: int) -> tuple[float, float]:
    passes = []
    for epoch in range(3):
        began = time.perf_counter()
        for start in range(0, count, BATCH):
            make(BatchPlan(list(range(start, start + BATCH)), (0, epoch)))
        passes.append(count / (time.perf_counter() - began))
    return passes[0], max(passes[1:])


def main(devkit: Path) -> None:
    voc = Devkit(root=devkit, years=(2007,), val_fraction=0).load(Request("train")).splits["train"]
    cv2.setNumThreads(0)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        sets = {
            "thumbnails": [resized(each, (128, 96), folder) for each in voc[:256]],
            "VOC": voc[:512],
            "12 megapixels": [resized(each, (4000, 3000), folder) for each in voc[:BATCH]],
        }
        plain = {name: speeds(partial(plain_batch, s), len(s))[1] for name, s in sets.items()}
        keep_freed_memory()
        for name, samples in sets.items():
            target = partial(encode, grid_size=7)
            batches = BatchDataset(samples, SIDE, target, Augmentation(), folder / "scratch")
            first, later = speeds(batches.__getitem__, len(samples))
            print(
                f"{name:<14} first epoch {first:5.0f} images/s, later {later:5.0f}  "
                f"plain {plain[name]:5.0f}  {later / plain[name]:.1f}×"
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devkit", type=Path)
    main(parser.parse_args().devkit)
