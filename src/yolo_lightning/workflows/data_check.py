"""What `check_data` computes and writes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from yolo_lightning.data.batches import Augment, BatchDataset
from yolo_lightning.data.checks import require_objects
from yolo_lightning.data.crops import Crops, choose_image_size
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.statistics import describe, lost_to_collisions
from yolo_lightning.framing import resize
from yolo_lightning.reporting.drawing import class_colour, draw_boxes, save_image
from yolo_lightning.reporting.fonts import class_labels
from yolo_lightning.reporting.terminal import print_table
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.files import write_csv, write_json
from yolo_lightning.system.run_folder import RunFolder

GRID_SIZES = (7, 10, 14, 20, 28)
TILE, COLUMNS, AUGMENTED_ROWS = 288, 6, 3


def check_data(config: Config, folder: RunFolder) -> dict[str, Any]:
    """Writes everything first, and then fails if the data cannot be trained on."""
    data, augment = build(config, "data").load(), build(config, "augment")
    counts = {split: _class_counts(samples, data) for split, samples in data.splits.items()}
    train = data.splits.get("train") or [each for part in data.splits.values() for each in part]
    lost = {size: lost_to_collisions(train, size) for size in GRID_SIZES}
    results = {
        "description": data.description,
        "classes": list(data.classes),
        "splits": {
            split: {
                "images": len(samples),
                "boxes": sum(counts[split]),
                "difficult": sum(int(sample.objects.difficult.sum()) for sample in samples),
                "images_without_objects": sum(not len(sample.objects) for sample in samples),
                "boxes_by_class": dict(zip(data.classes, counts[split], strict=True)),
            }
            for split, samples in data.splits.items()
        },
        "collisions": {size: {"lost": n, "best_recall": 1 - n} for size, n in lost.items()},
        "problems": [problem._asdict() for problem in data.problems],
    }
    write_json(folder.results, results)
    write_csv(folder.path / "problems.csv", [("kind", "message"), *data.problems])
    if train:
        save_image(folder.plots / "samples.jpg", _sheet(train, class_labels(data.classes), augment))

    print(*describe(data), sep="\n")
    totals = "(all)", *map(sum, counts.values())
    print_table(["boxes", *counts], [*zip(data.classes, *counts.values(), strict=True), totals])
    print_table(
        ["grid", "lost to a shared cell", "best recall"],
        [(f"{size}×{size}", f"{share:.1%}", f"{1 - share:.1%}") for size, share in lost.items()],
    )
    print(f"Problems: {len(data.problems)}, all in problems.csv. Results: {folder.path}")
    data.problems.raise_errors()
    require_objects(data)
    return folder.read_results()


def _class_counts(samples: Sequence[Sample], data: DataSet) -> list[int]:
    labels = np.concatenate([np.empty(0, int), *(sample.objects.labels for sample in samples)])
    return np.bincount(labels, minlength=len(data.classes)).tolist()


def _sheet(samples: Sequence[Sample], classes: Sequence[str], augment: Augment) -> np.ndarray:
    """A row of images as they are labelled, over rows of them as training sees them."""
    chosen = np.random.default_rng(0).permutation(len(samples))[:COLUMNS]
    rows, no_target = [], lambda boxes, labels: labels
    side, cropping = TILE, isinstance(augment, Crops)
    if isinstance(augment, Crops):
        side = choose_image_size(samples)
        augment = augment.sized(samples, side)
    for row in range(1 + AUGMENTED_ROWS):
        batches, tiles = BatchDataset(samples, TILE, no_target), []
        if row:
            batches = BatchDataset(samples, side, no_target, augment, dense=cropping)
        for index in chosen:
            image, boxes, labels = batches.labelled(index, (row,))
            captions, colours = [classes[n] for n in labels], [class_colour(n) for n in labels]
            tile = draw_boxes(resize(image, (TILE, TILE)), boxes * TILE, captions, colours)
            tiles.append(np.pad(tile, ((2, 2 if row else 14), (2, 2), (0, 0)), constant_values=255))
        rows.append(np.hstack(tiles))
    return np.vstack(rows)
