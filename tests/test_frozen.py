"""The frozen recipe: the switches of the convolutional head, all on together."""

import signal
from collections import Counter

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, results, signal_at, weights, write

from yolo_lightning import Detector
from yolo_lightning.models.network import Yolo
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training import feature_cache

DATA = "data.train_images=16", "data.val_images=7", "data.test_images=9"

COUNTING = """
from pathlib import Path
from yolo_lightning import YoloModule

class Module(YoloModule):
    def on_train_start(self):
        self.seen = []
        self.network.trunk.register_forward_hook(lambda _, __, out: self.seen.append(len(out)))

    def on_train_end(self):
        Path(__file__).with_name(f"count{self.global_rank}.txt").write_text(str(sum(self.seen)))
"""


@pytest.fixture
def run(pretrained):
    size = "data.image_size=64", "model.grid_size=4", "data.batch_size=8", "trainer.max_epochs=4"
    exact = "model.cached_views=2", "trainer.precision=32-true", "logger=csv"
    return "experiment=frozen", *pretrained, *DATA, *size, *exact


def test_it_says_what_it_chose(command, pretrained, tmp_path, capsys):
    settings = "trainer.max_steps=1", "logger.images=2", "hydra.run.dir=run"
    command("train", "experiment=frozen", *pretrained, *DATA, *settings)
    out = capsys.readouterr().out
    for chosen in "grid_size=14", "image_size=224", "cached_views=12", "trainer.max_epochs=":
        assert chosen in out
    config, epochs = (
        (tmp_path / "run/config.yaml").read_text(),
        results(tmp_path / "run")["max_epochs"],
    )
    assert "auto" not in config and "grid_size: 14" in config and f"max_epochs: {epochs}" in config
    assert len(list((tmp_path / "run/wandb").rglob("*.jpg"))) == 2


def test_the_trunk_sees_each_view_once(command, run, monkeypatch):
    original, seen = Yolo.features, []

    def counting(self, images):
        seen.extend(image.numpy().tobytes() for image in images)
        return original(self, images)

    monkeypatch.setattr(Yolo, "features", counting)
    command("train", *run)
    counts = Counter(image for image in seen if any(image))  # not the blank one that packs weights
    # The final score is taken on the validation images themselves.
    assert sorted(counts.values()) == [1] * (2 * 16 + 9) + [2] * 7


def test_the_cache_changes_only_the_rounding(command, run, tmp_path, monkeypatch):
    monkeypatch.setattr(feature_cache, "VIEW_DTYPE", torch.float32)
    settings = *run, "optimizer=sgd", "trainer.max_epochs=2"
    command("train", *settings, "hydra.run.dir=cached")
    command("train", *settings, "model.cached_views=0", "hydra.run.dir=plain")
    assert_same_weights(tmp_path / "cached", tmp_path / "plain", rtol=1e-3, atol=1e-4)
    assert results(tmp_path / "cached")["val_map"] == results(tmp_path / "plain")["val_map"]


@pytest.mark.parametrize(
    "settings", [["trainer.precision=bf16-mixed"], ["model.freeze=0.5", "model.cached_views=auto"]]
)
def test_resuming_is_exact(command, run, tmp_path, monkeypatch, settings):
    command("train", *run, *settings, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 5, signal.SIGTERM)
        command("train", *run, *settings, "hydra.run.dir=broken")
    command("train", "resume=broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_two_processes_equal_one(command, run, tmp_path):
    settings = *run, "model.batch_norm=false", "model.dropout=0", "optimizer=sgd"
    settings += "data.val_images=9", "trainer.max_epochs=3"  # one process has an empty batch
    command("train", *settings, "hydra.run.dir=one")
    command("train", *settings, "trainer.devices=2", "hydra.run.dir=two")
    assert_same_weights(tmp_path / "one", tmp_path / "two", rtol=1e-3, atol=1e-4)


def test_two_processes_divide_the_trunks_work(command, run, tmp_path):
    write(tmp_path / "counting.py", COUNTING)
    settings = "trainer.devices=2", "module._target_=counting.Module", "trainer.limit_val_batches=0"
    command("train", *run, *settings, "hydra.run.dir=run")
    counts = [int(path.read_text()) for path in sorted(tmp_path.glob("count*.txt"))]
    assert sum(counts) == 2 * 16 and min(counts) >= 8


def test_a_share_of_the_trunk_can_be_frozen(command, run, pretrained, tmp_path):
    command("train", *run, "model.freeze=0.5", "model.cached_views=0", "hydra.run.dir=run")
    before = torch.load(pretrained[1].partition("=")[2])["state_dict"]
    after = weights(tmp_path / "run")
    moved = [not torch.equal(before[key], after[key]) for key in after if ".trunk." in key]
    assert moved == sorted(moved) and 0.4 < np.mean(moved) < 0.6


def test_validation_evaluate_and_exports_agree(command, run, tmp_path):
    command("train", *run, "trainer.max_epochs=8", "hydra.run.dir=run")
    images = np.random.default_rng(0).integers(0, 256, (3, 64, 64, 3), np.uint8)
    expected = Detector.load(tmp_path / "run", precision="fp32").runtime(images)
    for kind in "onnx", "openvino":
        command("export", "checkpoint=run", *DATA, f"format={kind}", f"hydra.run.dir={kind}")
        exported = Detector.load(tmp_path / kind, precision="fp32").runtime(images)
        for ours, theirs in zip(exported, expected, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-4)
    command("evaluate", "checkpoint=onnx", *DATA, "split=val", "hydra.run.dir=out")
    validated = results(tmp_path / "run")["val_map"]
    assert results(tmp_path / "out")["map"] == pytest.approx(validated) != 0


def test_the_schedule_follows_a_time_limit(command, run, tmp_path):
    limit = "+trainer.max_time=00:00:00:02", "trainer.max_epochs=100000"
    command("train", *run, *limit, "hydra.run.dir=run")
    rates = [float(row["lr"]) for row in RunFolder(tmp_path / "run").read_metrics() if "lr" in row]
    assert rates[-1] < 2e-4  # by its steps alone, the run would still be warming up from there


def test_a_cache_needs_a_frozen_trunk_and_room(refusal, run, tmp_path):
    assert "needs model.freeze=true" in refusal("train", *run, "model.freeze=false")
    assert "GB are free" in refusal("train", *run, "model.cached_views=1000000000000")
    assert not list(tmp_path.glob("runs/*/*"))


def test_a_shorter_trunk_starts_from_a_longer_one_only(command, refusal, run, capsys):
    command("train", *run, "model.trunk.drop_stages=1", "hydra.run.dir=short")
    assert "left out: head." in capsys.readouterr().out
    assert "'drop_stages': 1" in refusal(
        "train", *run, "model.trunk.drop_stages=0", "init_from=short"
    )


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_int8_stays_close_through_layer_norms(command, run, tmp_path, kind):
    command("train", *run, "hydra.run.dir=run")
    settings = f"format={kind}", "precision=int8", "hydra.run.dir=out"
    command("export", "checkpoint=run", *DATA, *settings)
    assert 0 < results(tmp_path / "out")["largest_difference"] < 0.05


def test_a_detector_that_goes_on_keeps_its_sizes_and_so_its_head(command, run, tmp_path, capsys):
    command("train", *run, "hydra.run.dir=first")
    capsys.readouterr()
    sizes = "model.grid_size=auto", "data.image_size=auto"
    command("train", *run, *sizes, "init_from=first", "hydra.run.dir=second")
    out = capsys.readouterr().out
    assert "grid_size=4" in out and "image_size=64" in out and "left out: none" in out
