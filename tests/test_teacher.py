"""Learning from another detector, on labelled and unlabelled images."""

import shutil
import signal
from dataclasses import replace

import numpy as np
import pytest
import torch
from helpers import (
    assert_same_weights,
    detections,
    finish,
    objects,
    results,
    signal_at,
    start,
    tiny_architecture,
    write_blocks,
    write_image,
)
from PIL import Image

from yolo_lightning import Detector, UserError, YoloDataModule, dense_grid
from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.crops import Crops
from yolo_lightning.data.samples import Sample
from yolo_lightning.losses.aligned import responsible_cells
from yolo_lightning.models.checkpoint import load_network, snapshot, write_checkpoint
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.teacher import Teacher


def write_teacher(path, classes):
    """It finds something everywhere."""
    torch.manual_seed(0)
    network = Yolo(tiny_architecture(classes=classes, calm_start=True))
    network.head.output.bias.data.view(9, -1)[:, [4, 9]] = 0.7
    write_checkpoint(path, snapshot(network))
    return path


@pytest.fixture
def run(tmp_path, pretrained):
    write_blocks(tmp_path / "data", 16)
    write_blocks(tmp_path / "more", 8, first=100)
    write_teacher(tmp_path / "teacher.ckpt", ("blue", "green", "red"))
    data = "data=custom", f"data.root={tmp_path}/data", "data.image_size=64", "data.batch_size=4"
    taught = f"teacher={tmp_path}/teacher.ckpt", f"unlabelled={tmp_path}/more"
    length = "trainer.max_epochs=2", "trainer.precision=32-true", "logger=csv"
    return "experiment=realtime", *pretrained, *data, *taught, *length


def test_labels_stand_and_the_teachers_other_boxes_are_weighted_by_score(tmp_path, monkeypatch):
    path = write_teacher(tmp_path / "teacher.ckpt", ("dog", "cat"))
    teacher = Teacher(path, ("cat", "dog"), True, torch.device("cpu"), False)
    rows = (0, 0.9, 1, 1, 11, 11), (0, 0.8, 20, 20, 30, 30), (1, 0.15, 40, 0, 50, 9)
    found = detections(*rows, classes=("dog", "cat"))
    monkeypatch.setattr(Detector, "each", lambda *_: [found])
    (sample,) = teacher.teach([Sample("", (64, 48), objects((0, 0, 0, 10, 10)))], None)
    assert sample.taught.boxes[:, 0].tolist() == [20, 40]
    assert sample.taught.labels.tolist() == [1, 0]
    assert sample.taught.weights == pytest.approx([1, 0.375])


def test_a_box_keeps_its_class_and_weight_through_augmentation(tmp_path):
    taught = objects((1, 30, 10, 50, 30), (2, 5, 25, 25, 45))
    taught = replace(taught, weights=np.array([0.5, 0.25]))
    path = write_image(tmp_path / "a.png")
    sample = Sample("", (64, 48), objects((0, 0, 0, 20, 20)), path, taught=taught)
    batches = BatchDataset([sample], 128, dense_grid.encode, Crops(64), dense=True)
    rows = torch.cat([batches[BatchPlan([0], (seed,))].targets[0] for seed in range(30)])
    assert {(row[5], row[0]) for row in rows.tolist() if row[0]} == {(0, 1), (1, 0.5), (2, 0.25)}
    assert len(BatchDataset([sample], 64, dense=True)[BatchPlan([0])].objects[0]) == 1


def test_a_weight_scales_what_the_cells_learn():
    output = torch.randn(1, 8, 8, 66, generator=torch.Generator().manual_seed(0))
    whole, half = (
        responsible_cells(dense_grid.split_prediction(output), torch.tensor([[row]]), 10)
        for row in ([1, 5, 5, 50, 50, 1.0], [0.5, 5, 5, 50, 50, 1])
    )
    torch.testing.assert_close(half, (whole[0], whole[1] / 2))


def test_the_teacher_sees_each_image_once_even_over_an_interruption(
    command, run, tmp_path, monkeypatch
):
    command("train", *run, "hydra.run.dir=whole")
    seen, detect = [], Teacher._detect
    monkeypatch.setattr(Teacher, "_detect", lambda *both: seen.extend(both[1]) or detect(*both))
    signal_at(monkeypatch, "training_step", 7, signal.SIGINT)
    with pytest.raises(SystemExit):
        command("train", *run, "hydra.run.dir=parts")
    command("train", "resume=parts")
    assert_same_weights(tmp_path / "whole", tmp_path / "parts")
    learnt = load_network(tmp_path / "parts/checkpoints/best.ckpt").provenance.training_images()
    assert len(seen) == len(learnt) == 24 - results(tmp_path / "parts")["images"]


def test_a_resumed_run_refuses_other_unlabelled_images(command, refusal, run, tmp_path):
    command("train", *run, "hydra.run.dir=run")
    write_image(tmp_path / "more/new.png")
    assert "unlabelled images are different" in refusal(
        "train", "resume=run", "trainer.max_epochs=3"
    )


def test_two_processes_share_the_teachers_work(run, tmp_path):
    finish(start(*run, "trainer.devices=2", f"hydra.run.dir={tmp_path}/run"))
    assert results(tmp_path / "run")["status"] == "finished"


def test_no_scored_image_gets_in_as_unlabelled(run, tmp_path):
    settings = {"teacher": tmp_path / "teacher.ckpt", "unlabelled": tmp_path / "more"}
    data = YoloDataModule(tmp_path / "data", **settings)
    scored = data.data.splits["val"][0].path
    shutil.copy(scored, tmp_path / "more/copy.png")
    Image.open(scored).resize((64, 64)).save(tmp_path / "more/enlarged.jpg", quality=95)
    shutil.copy(tmp_path / "more/100.png", tmp_path / "more/twice.png")
    names = sorted(sample.name for sample in data.unlabelled_images)
    assert len(names) == 8 and not {"copy", "enlarged"} & {*names}


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("teacher=null", "unlabelled does nothing without teacher="),
        ("teacher=nowhere", "nowhere"),
        ("teacher=red.ckpt", "has no class 'blue', only red"),
        ("unlabelled=nowhere", "unlabelled: there is no folder"),
        ("experiment=frozen", "only a dense model"),
    ],
)
def test_refusals(refusal, run, tmp_path, setting, message):
    write_teacher(tmp_path / "red.ckpt", ("red",))
    others = (each for each in run if not each.startswith(setting.partition("=")[0]))
    assert message in refusal("train", *others, setting)


def test_a_data_module_refuses_images_that_nothing_labels(tmp_path):
    with pytest.raises(UserError, match="without teacher="):
        YoloDataModule(tmp_path, unlabelled=tmp_path)
