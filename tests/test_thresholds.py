"""A model's score threshold and NMS overlap: chosen on validation, stored, and used by default."""

import json

import pytest
import torch
from helpers import TINY_MODEL, results, write, write_blocks

from yolo_lightning import Detector, YoloModule
from yolo_lightning.grid import Prediction
from yolo_lightning.system.run_folder import RunFolder

DATA = "data=custom", "data.root=data"
LEARN = (
    *TINY_MODEL,
    *DATA,
    "optimizer=adamw",
    "optimizer.lr=0.01",
    "model.dropout=0",
    "augment=none",
)


def two_boxes(self, batch):
    """The same in every image: squares of half its side that overlap by 0.43, and score alike."""
    real, shape = self.network(batch.images), (len(batch), 1, 1, 2)
    offsets = torch.tensor([[0.4, 0.5], [0.6, 0.5]]).expand(*shape, 2) + 0 * real.offsets
    sizes, confidences = torch.full((*shape, 2), 0.5**0.5), torch.tensor([0.9, 0.9]).expand(shape)
    return Prediction(offsets, sizes, confidences, torch.tensor([1.0, 0]).expand(*shape[:3], 2))


@pytest.mark.parametrize(("objects", "overlap"), [(1, 0.4), (2, 0.5)])
def test_the_overlap_suits_the_validation_data(command, tmp_path, monkeypatch, objects, overlap):
    root, lines = write_blocks(tmp_path / "data", 12), ["0 0.4 0.5 0.5 0.5", "0 0.6 0.5 0.5 0.5"]
    for index in range(12):  # the test images would choose the other
        write(root / f"{index}.txt", "\n".join(lines[: objects if index < 8 else 3 - objects]))
    write(root / "val.txt", "4\n5\n6\n7")
    write(root / "test.txt", "8\n9\n10\n11")
    monkeypatch.setattr(YoloModule, "predict_grid", two_boxes)
    command("train", *LEARN, "model.grid_size=1", "metric.nms_iou=auto", "hydra.run.dir=run")
    folder, detector = RunFolder(tmp_path / "run"), Detector.load(tmp_path / "run")
    assert detector.nms_iou == results(folder.path)["nms_iou"] == overlap
    assert folder.read_config()["metric"]["nms_iou"] == overlap
    assert detector.min_score == pytest.approx(0.45) and results(folder.path)["val_map"] == 1
    assert results(folder.path)["val_coco"]["ap50"] == pytest.approx(1)
    command("train", "resume=run", "trainer.max_epochs=3")
    assert folder.read_config()["invocation"]["chosen"].count("metric.nms_iou") == 1


def test_every_command_uses_the_stored_thresholds(command, tmp_path, capsys):
    write_blocks(tmp_path / "data", 160)
    command("train", *LEARN, "trainer.max_epochs=12", "metric.nms_iou=0.3", "hydra.run.dir=run")
    trained = results(tmp_path / "run")
    assert (
        f"AP50 {trained['coco']['ap50']:.4f}, AP {trained['coco']['ap']:.4f}"
        in capsys.readouterr().out
    )
    command("export", "checkpoint=run", "hydra.run.dir=onnx")
    command("evaluate", "checkpoint=onnx", *DATA, "hydra.run.dir=scored")
    scored = results(tmp_path / "scored")
    assert (scored["map"], scored["nms_iou"]) == (pytest.approx(trained["map"]), 0.3)
    assert scored["best_f1"]["min_score"] == pytest.approx(trained["min_score"], abs=1e-4)

    for model in "run", "onnx":
        detector = Detector.load(tmp_path / model)
        assert (detector.min_score, detector.nms_iou) == (trained["min_score"], 0.3)
    command("predict", "checkpoint=run", "source=data", "draw=false", "hydra.run.dir=found")
    images = json.loads((tmp_path / "found/detections.json").read_bytes())
    assert (
        min(each["score"] for image in images for each in image["detections"])
        >= trained["min_score"] - 1e-5
    )
    assert RunFolder(tmp_path / "found").read_config()["min_score"] == trained["min_score"]
    assert Detector.load(tmp_path / "run", min_score=0.01, nms_iou=None).nms_iou is None


def test_a_model_without_its_own_has_the_papers(checkpoint):
    detector = Detector.load(checkpoint)
    assert (detector.min_score, detector.nms_iou) == (0.2, 0.5)
