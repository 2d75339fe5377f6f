"""VOC scoring of loaded detections, beside torchmetrics at one IoU threshold.

pip install pycocotools
python benchmarks/scoring.py VOCDEVKIT COMP4_FOLDER
"""

import argparse
from pathlib import Path

import torch
from measure import best_time
from torchmetrics.detection import MeanAveragePrecision

from yolo_lightning.data.devkit import Devkit
from yolo_lightning.data.results import read_results
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.workflows.scored_split import ScoredSplit


def main(devkit: Path, results: Path) -> None:
    split = ScoredSplit.open(Devkit(root=devkit, years=(2007,)), "test")
    found = split.adopt(read_results(results, split.samples, split.data).detections, str(results))
    keys = "boxes", "labels", "scores"
    guesses = [{key: torch.tensor(getattr(each, key)) for key in keys} for each in found]
    truth = [{key: torch.tensor(getattr(each, key)) for key in keys[:2]} for each in split.objects]

    def theirs(backend: str) -> None:
        metric = MeanAveragePrecision(iou_thresholds=[0.5], backend=backend)
        metric.warn_on_many_detections = False
        metric.update(guesses, truth)
        metric.compute()

    ours = best_time(lambda: split.score(found, Scoring()))
    print(f"{sum(map(len, found)):,} detections\n{'yolo_lightning':<32}{ours:7.3f} s")
    for backend in ("pycocotools", "faster_coco_eval"):
        seconds = best_time(lambda backend=backend: theirs(backend))
        print(f"torchmetrics, {backend:<18}{seconds:7.3f} s  {seconds / ours:.0f}×")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devkit", type=Path)
    parser.add_argument("results", type=Path)
    main(**vars(parser.parse_args()))
