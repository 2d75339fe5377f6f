import signal

import numpy as np
import pytest
import timm
import torch
from helpers import TINY, TRUNK, assert_same_weights, results, signal_at, weights, write
from PIL import Image

from yolo_lightning.data.class_folders import ClassFolders
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.classifier import ClassifierModule

COLOURS = ["black", "blue", "green", "red", "train", "white", "yellow"]
RUN = [f"model.trunk.layers={TRUNK}", "data.root=data", "data.image_size=32", "data.batch_size=14"]
RUN += ["trainer.max_epochs=2", "trainer.precision=32-true", "logger=csv"]


def write_classes(root, count, names=COLOURS):
    for name in names:
        (root / name).mkdir(parents=True)
        colour = np.asarray(Image.new("RGB", (20, 16), name.replace("train", "magenta")))
        for index in range(count):
            noise = np.random.default_rng([count, index]).integers(0, 40, colour.shape)
            image = Image.fromarray((0.8 * colour + noise).astype(np.uint8))
            image.save(root / name / f"{index}.PNG")


@pytest.fixture
def data(tmp_path):
    write_classes(tmp_path / "data/train", 8)
    write_classes(tmp_path / "data/Valid", 3)
    return tmp_path / "data"


def test_it_learns_and_its_trunk_starts_a_detector(command, refusal, data, tmp_path, capsys):
    settings = "trainer.max_epochs=15", "optimizer.lr=0.1", "augment=none", "logger=wandb"
    command("pretrain", *RUN, *settings, "hydra.run.dir=trunk")
    scored, trunk = results(tmp_path / "trunk"), RunFolder(tmp_path / "trunk")
    assert [scored[key] for key in ("top1", "top5", "split", "images")] == [1, 1, "val", 21]
    first = next(row for row in trunk.read_metrics() if "val/top1" in row)
    assert float(first["val/top1"]) < float(first["val/top5"])
    assert "top-1 1.0000 and top-5 1.0000 on val" in capsys.readouterr().out

    command("train", *TINY, "init_from=trunk", "model.freeze=true", "hydra.run.dir=run")
    learnt, started = weights(trunk.path, "best"), weights(tmp_path / "run")
    shared = [name for name in started if ".trunk." in name]
    assert len(shared) == 18 and all(torch.equal(learnt[name], started[name]) for name in shared)
    assert "detects nothing" in refusal("predict", "checkpoint=trunk", "source=data")
    assert "a run of pretrain" in refusal("train", "resume=trunk")


def test_resuming_is_exact(command, data, tmp_path, monkeypatch, capsys):
    command("pretrain", *RUN, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 6, signal.SIGTERM, ClassifierModule)
        command("pretrain", *RUN, "hydra.run.dir=broken")
    assert f"yolo_lightning.pretrain resume={tmp_path / 'broken'}" in capsys.readouterr().err
    command("pretrain", "resume=broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.fixture
def teacher(monkeypatch):
    """With random weights in the place of downloaded ones."""

    def create(name, pretrained, **options):
        assert pretrained
        with torch.random.fork_rng([]):
            torch.manual_seed(1)
            return create_model(name, **options)

    create_model = timm.create_model
    monkeypatch.setattr(timm, "create_model", create)
    return "teacher=test_convnext"


def test_a_trunk_learns_a_teachers_features_from_any_images(command, data, teacher, tmp_path):
    settings = "trainer.max_epochs=15", "optimizer.lr=0.1", "augment=none"
    command("pretrain", *RUN, teacher, *settings, "hydra.run.dir=trunk")
    scored, rows = results(tmp_path / "trunk"), RunFolder(tmp_path / "trunk").read_metrics()
    first = next(float(row["val/similarity"]) for row in rows if "val/similarity" in row)
    assert scored["split"] == "val" and first < scored["similarity"] > 0.9

    command("train", *TINY, "init_from=trunk", "model.freeze=true", "hydra.run.dir=run")
    learnt, started = weights(tmp_path / "trunk", "best"), weights(tmp_path / "run")
    assert all(name.startswith("network.") for name in learnt)
    shared = [name for name in started if ".trunk." in name]
    assert len(shared) == 18 and all(torch.equal(learnt[name], started[name]) for name in shared)


def test_resuming_with_a_teacher_is_exact(command, data, teacher, tmp_path, monkeypatch):
    command("pretrain", *RUN, teacher, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 6, signal.SIGTERM, ClassifierModule)
        command("pretrain", *RUN, teacher, "hydra.run.dir=broken")
    command("pretrain", "resume=broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_a_bad_teacher_or_folder_is_named(refusal, data, tmp_path):
    assert "teacher: timm has no model named 'runs/a'" in refusal(
        "pretrain", *RUN, "teacher=runs/a"
    )
    (tmp_path / "empty").mkdir()
    message = refusal("pretrain", *RUN, "teacher=test_convnext", "data.root=empty")
    assert "data.root: there are no images" in message


def test_two_processes_equal_one(command, data, tmp_path):
    settings = *RUN, "model.batch_norm=false", "data.batch_size=10"  # the last val batch has 1
    command("pretrain", *settings, "hydra.run.dir=one")
    command("pretrain", *settings, "trainer.devices=2", "hydra.run.dir=two")
    assert_same_weights(tmp_path / "one", tmp_path / "two", rtol=1e-4, atol=1e-5)
    for key in ("top1", "top5", "images"):
        assert results(tmp_path / "two")[key] == pytest.approx(results(tmp_path / "one")[key])


def test_class_folders_alone_give_up_a_validation_split(data):
    write(data / "train/red/._0.PNG", "a resource fork")
    write(data / "train/run/config.yaml", "invocation: {command: pretrain}")
    write(data / "train/run/plots/learning_curves.png", "")
    write(data / "train/.ipynb_checkpoints/0.png", "")
    loaded = ClassFolders(root=data / "train", val_fraction=0.25).load()
    assert loaded.classes == tuple(COLOURS) and loaded.held_out
    samples = loaded.splits["train"] + loaded.splits["val"]
    assert len(samples) == 56
    assert all(COLOURS[each.objects.labels[0]] == each.path.parent.name for each in samples)


def test_bad_data_is_named(refusal, data):
    assert "data.root is needed" in refusal("pretrain")
    assert "two or more classes" in refusal("pretrain", "data.root=data/train/red")
    for index in range(60):
        write(data / f"train/red/x{index}.jpg", "text")
    assert "red/x0.jpg: the image is damaged" in refusal("pretrain", *RUN)
    write_classes(data / "Valid", 1, ["cyan"])
    assert "cyan: the train split has no such class" in refusal("pretrain", *RUN)
