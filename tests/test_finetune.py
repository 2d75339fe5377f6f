"""The dense model's recipe, through the commands and a stock Trainer."""

import signal
import subprocess
import sys

import numpy as np
import pytest
import torch
from helpers import assert_same_weights, results, signal_at, weights, write_blocks
from lightning import Trainer

from yolo_lightning import Detector, YoloDataModule, YoloModule
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.dense_grid import decode
from yolo_lightning.inference import runtimes
from yolo_lightning.models.checkpoint import snapshot, write_checkpoint
from yolo_lightning.system.run_folder import RunFolder

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)
DATA = "data.train_images=16", "data.val_images=7", "data.test_images=9"


@pytest.fixture
def run(pretrained):
    size = "data.image_size=64", "trainer.max_epochs=2", "trainer.precision=32-true"
    return "experiment=finetune", *pretrained, *DATA, *size, "logger=csv"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, pretrained):
    import yolo_lightning

    folder = tmp_path_factory.mktemp("dense") / "run"
    settings = "data.image_size=64", "data.batch_size=16", "trainer.max_epochs=5", "logger=csv"
    settings += "data.train_images=512", "data.val_images=16", "data.test_images=16"
    settings += "model.freeze=false", "model.trunk_rate=0.5", "model.head.filters=32"
    settings += "optimizer.lr=0.01", "trainer.precision=32-true", f"hydra.run.dir={folder}"
    yolo_lightning.run("train", "experiment=finetune", *pretrained[:2], *settings)
    return folder


@pytest.fixture(scope="module")
def exported(trained):
    import yolo_lightning

    settings = "format=openvino", f"hydra.run.dir={trained.parent / 'openvino'}"
    return yolo_lightning.run("export", f"checkpoint={trained}", *DATA, *settings)["folder"]


def test_it_learns(trained):
    assert results(trained)["map"] > 0.2


def test_it_says_what_it_chose(command, pretrained, tmp_path, capsys):
    settings = "trainer.max_steps=1", "logger.images=2", "hydra.run.dir=run"
    command("train", "experiment=finetune", *pretrained, *DATA, *settings)
    out = capsys.readouterr().out
    for chosen in "data.image_size=192", "augment.size=192", "keep their proportions":
        assert chosen in out
    config = (tmp_path / "run/config.yaml").read_text()
    assert "auto" not in config and "batch_size: 4" in config
    assert len(list((tmp_path / "run/wandb").rglob("*.jpg"))) == 2


def test_training_evaluate_and_exports_agree_on_any_shape(command, trained, tmp_path):
    rng, data = np.random.default_rng(0), ("data.val_images=16", "split=val")
    source = Detector.load(trained, precision="fp32")
    for kind in "onnx", "openvino":
        command("export", f"checkpoint={trained}", *DATA, f"format={kind}", f"hydra.run.dir={kind}")
        exported = Detector.load(tmp_path / kind, precision="fp32", image_size=96)
        assert exported.search.input_size((300, 100)) == (160, 64)
        for shape in (2, 32, 160, 3), (1, 96, 64, 3):
            images = rng.integers(0, 256, shape, np.uint8)
            for ours, theirs in zip(exported.runtime(images), source.runtime(images), strict=True):
                assert ours == pytest.approx(theirs, abs=1e-4)
    for checkpoint in trained, "onnx":
        command(
            "evaluate",
            f"checkpoint={checkpoint}",
            *data,
            f"hydra.run.dir=on_{len(str(checkpoint))}",
        )
        found = results(tmp_path / f"on_{len(str(checkpoint))}")["map"]
        assert found == pytest.approx(results(trained)["val_map"], abs=1e-4)


@pytest.mark.parametrize(("small", "kept"), [(1e9, [(64, 96), (32, 160)]), (0, [(-1, -1)])])
def test_openvino_keeps_the_latest_shapes_of_a_small_network(
    trained, exported, monkeypatch, small, kept
):
    monkeypatch.setattr(runtimes, "SMALL_NETWORK", small)
    monkeypatch.setattr(runtimes, "COMPILED_PIXELS", 12_000)
    ours, source = (Detector.load(each, precision="fp32").runtime for each in (exported, trained))
    rng, shapes = np.random.default_rng(0), [(32, 160), (96, 64), (32, 160), (64, 96), (32, 160)]
    inputs = [rng.integers(0, 256, (1, *shape, 3), np.uint8) for shape in shapes]
    for images, (_, scores) in zip(inputs, list(map(ours, inputs)), strict=True):
        assert scores == pytest.approx(source(images)[1], abs=1e-4)
    assert list(ours.requests) == kept


def test_commands_without_a_checkpoint_skip_the_slow_imports(exported, tmp_path):
    script = f"""
import sys, yolo_lightning
data = "data=custom", "data.root={write_blocks(tmp_path / "data", 8)}"
yolo_lightning.run("check_data", *data)
yolo_lightning.run("predict", "checkpoint={exported}", "source=data", "min_score=0.01")
import yolo_lightning.workflows.evaluation
print(sorted({{"lightning", "timm", "torchmetrics", "torchvision"}} & set(sys.modules)))
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert output.splitlines()[-1] == "[]"


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_int8_keeps_the_score(command, trained, tmp_path, kind):
    settings = f"format={kind}", "precision=int8", "hydra.run.dir=out"
    command(
        "export", f"checkpoint={trained}", "data.train_images=16", "data.val_images=48", *settings
    )
    assert results(tmp_path / "out")["map"] > 0.7 * results(tmp_path / "out")["source_map"] > 0


def test_a_box_does_not_depend_on_the_threshold_or_on_other_images(trained):
    detector = Detector.load(trained)
    image = Shapes().load().splits["val"][0].read()
    alone = detector(image, min_score=0.001)
    among = detector([image[:40], image, image[:, :30]], min_score=0.1)[1]
    assert len(among) and among.boxes == pytest.approx(alone[alone.scores > 0.1].boxes, abs=1e-3)


def test_validation_and_the_detector_agree_on_mixed_shapes_and_tiles(trained):
    photos = [sample.read() for sample in Shapes(val_images=6).load().splits["val"]]
    images = [photos[0], np.hstack(photos), photos[1][:50], photos[2]]
    detector = Detector.load(trained, min_score=0.001)
    loader = [[torch.from_numpy(image.copy()).permute(2, 0, 1) for image in images]]
    module = YoloModule.load_from_checkpoint(trained)
    trainer = Trainer(logger=False, enable_progress_bar=False)
    (found,) = trainer.predict(module, torch.utils.data.DataLoader(loader, batch_size=None))
    for ours, theirs in zip(found, detector(images), strict=True):
        assert ours.boxes[:3] == pytest.approx(theirs.boxes[:3], abs=0.01)


def test_resuming_is_exact(command, run, tmp_path, monkeypatch):
    command("train", *run, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 6, signal.SIGTERM)
        command("train", *run, "hydra.run.dir=broken")
    command("train", "resume=broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


def test_two_processes_score_every_image_once(command, run, tmp_path):
    command("train", *run, "trainer.devices=2", "data.val_images=9", "hydra.run.dir=run")
    assert results(tmp_path / "run")["images"] == 9
    assert RunFolder(tmp_path / "run").read_config()["data"]["batch_size"] == 8


def test_the_trunk_is_trained_but_for_its_start_and_depthwise_layers(
    command, run, pretrained, tmp_path
):
    command(
        "train", *run, "trainer.precision=bf16-mixed", "trainer.max_steps=2", "hydra.run.dir=run"
    )
    before = torch.load(pretrained[1].partition("=")[2])["state_dict"]
    after = weights(tmp_path / "run")
    moved = [key for key in after if ".trunk." in key and not torch.equal(before[key], after[key])]
    assert any("mlp" in key for key in moved)
    assert not any("conv_dw" in key or "stem" in key for key in moved)


def test_a_time_limit_sets_the_length_and_the_schedule(command, run, tmp_path):
    command(
        "train",
        *run,
        "trainer.max_epochs=auto",
        "+trainer.max_time=00:00:00:02",
        "hydra.run.dir=run",
    )
    rates = [float(row["lr"]) for row in RunFolder(tmp_path / "run").read_metrics() if "lr" in row]
    assert results(tmp_path / "run")["max_epochs"] == -1 and rates[-1] < 1e-3


def test_new_classes_keep_the_boxes_and_the_old_classes(trained):
    old = YoloModule.load_from_checkpoint(trained).eval()
    parts = old.network.architecture.model_dump(include={"trunk", "head"})
    classes = "star", *old.classes[::-1]
    new = YoloModule("dense", classes, 96, init_from=trained, **parts).eval()
    images = torch.randint(256, (1, 64, 96, 3), dtype=torch.uint8)
    torch.testing.assert_close(new(images).edges, old(images).edges)
    torch.testing.assert_close(new(images).classes[..., 1:].flip(-1), old(images).classes)


@pytest.mark.parametrize("augment", ["crops", "paper"])
def test_a_stock_trainer_trains_it(augment, tmp_path):
    data = YoloDataModule(Shapes(train_images=8, val_images=4), augment=augment)
    trunk = {"name": "timm", "model": "test_convnext"}
    module = YoloModule("dense", data.classes, 64, trunk=trunk, pretrained=False)
    trainer = Trainer(max_epochs=1, default_root_dir=tmp_path, enable_progress_bar=False)
    trainer.fit(module, data)
    assert trainer.callback_metrics["val/edge"] > 0
    stored = Detector.load(trainer.checkpoint_callback.best_model_path).runtime.provenance
    assert stored.typical_image == pytest.approx(
        np.sqrt(np.prod(data.data.splits["train"][0].size)), rel=0.5
    )


@pytest.mark.parametrize(
    "setting",
    [
        "model.grid_size=20",
        "model.reach=1",
        "+model.reach=1",
        "model.cached_views=4",
        "loss=paper",
        "model=fast_yolo",
    ],
)
def test_the_other_recipes_settings_point_to_it(refusal, run, setting):
    assert "experiment=frozen" in refusal("train", *run, setting)


@pytest.mark.parametrize(("preset", "shown"), [("summary", "head.edges"), ("overfit", "on train")])
def test_debugging(command, run, capsys, preset, shown):
    command("train", *run, f"debug={preset}")
    assert shown in capsys.readouterr().out


def test_a_trunk_with_batch_norms_runs_as_it_was_trained(tmp_path):
    trunk = {"name": "timm", "model": "test_resnet"}
    network = YoloModule(
        "dense", ["a"], 64, trunk=trunk, pretrained=False, calm_start=False
    ).network
    images = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8)
    network(images)
    write_checkpoint(tmp_path / "model.ckpt", snapshot(network))
    found = Detector.load(tmp_path / "model.ckpt", precision="fp32").runtime(images.numpy())
    for ours, theirs in zip(found, decode(network.eval()(images)), strict=True):
        assert ours == pytest.approx(theirs.detach().numpy(), abs=1e-4)
