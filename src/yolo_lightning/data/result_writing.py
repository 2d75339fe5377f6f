"""Detections as VOC's `comp4` text and COCO's JSON, written a little at a time."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from yolo_lightning.boxes import Detections
from yolo_lightning.data.result_names import class_file_names, image_ids, image_names
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.system.files import replacing

ROWS_AT_ONCE = 10_000


def write_results(
    folder: Path,
    split: str,
    samples: Sequence[Sample],
    detections: Sequence[Detections],
    data: DataSet,
) -> None:
    """Both formats. The JSON is a results list that also has the names, for data without ids."""
    names, ids = image_names(samples, data), image_ids(samples)
    images = np.repeat(np.arange(len(samples)), [len(each) for each in detections])
    labels = np.concatenate([each.labels for each in detections])
    scores = np.concatenate([each.scores for each in detections])
    boxes = np.concatenate([each.boxes for each in detections])

    def rows(chosen: np.ndarray) -> Iterator[tuple[int, int, float, list[float]]]:
        for start in range(0, len(chosen), ROWS_AT_ONCE):
            part = chosen[start : start + ROWS_AT_ONCE]
            yield from zip(
                *(a[part].tolist() for a in (images, labels, scores, boxes)), strict=True
            )

    for label, name in enumerate(class_file_names(data.classes)):
        with replacing(folder / "voc" / f"comp4_det_{split}_{name}.txt") as file:
            for image, _, score, (left, top, right, bottom) in rows(
                np.flatnonzero(labels == label)
            ):
                corners = f"{left + 1:.3f} {top + 1:.3f} {right:.3f} {bottom:.3f}"
                file.write(f"{names[image]} {score:.9g} {corners}\n".encode())

    with replacing(folder / "coco.json") as file:
        file.write(b"[")
        for number, (image, label, score, box) in enumerate(rows(np.arange(len(labels)))):
            left, top, right, bottom = box
            entry = {
                "image_id": ids[image],
                "category_id": data.class_ids.get(data.classes[label], label + 1),
                "bbox": [round(n, 3) for n in (left, top, right - left, bottom - top)],
                "score": score,
                "file_name": names[image],
                "category_name": data.classes[label],
            }
            file.write((b",\n" if number else b"") + json.dumps(entry).encode())
        file.write(b"]\n")
