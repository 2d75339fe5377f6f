import os
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from full_disk import files_limited_to
from helpers import TINY, results, tiny_architecture, write_voc_folder

from yolo_lightning import Detector, UserError
from yolo_lightning.inference import optimised
from yolo_lightning.inference.extras import require
from yolo_lightning.models.checkpoint import load_network, snapshot, write_checkpoint
from yolo_lightning.models.network import Yolo
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.workflows import export

DATA = "data.train_images=16", "data.val_images=7", "data.test_images=9"
INT8 = "precision=int8", "data.train_images=64", "data.val_images=64", "hydra.run.dir=out"


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A tiny model that really detects."""
    from yolo_lightning.train import main

    folder = tmp_path_factory.mktemp("trained") / "run"
    learning = "optimizer=adamw", "optimizer.lr=0.01", "model.dropout=0", "augment=none"
    size = "data.train_images=768", "data.batch_size=16", "trainer.max_epochs=8"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["train", *TINY, *learning, *size, f"hydra.run.dir={folder}"])
        patch.setattr("signal.signal", lambda *_: None)
        main()
    return folder / "checkpoints/best.ckpt"


def make_constant(network):
    network.head.output.weight.data.zero_()
    return network


def mix_up_classes(network):
    for tensor in network.head.output.parameters():
        scores = tensor.data.view(9, 13, -1)[:, 10:]
        scores.copy_(10 * scores.roll(1, dims=1) - 10 * scores)
    return network


@pytest.mark.parametrize(
    ("kind", "precision", "tolerance"),
    [
        ("weights", "fp32", 0),
        ("weights", "fp16", 2e-3),
        ("onnx", "fp32", 1e-4),
        ("openvino", "fp16", 2e-3),
    ],
)
def test_an_export_stands_in_for_its_source(
    command, checkpoint, tmp_path, capfd, kind, precision, tolerance
):
    settings = f"format={kind}", f"precision={precision}", "hydra.run.dir=out"
    command("export", f"checkpoint={checkpoint}", *DATA, *settings)
    assert not capfd.readouterr().err
    path = results(tmp_path / "out")["path"]
    source, exported = (Detector.load(each, precision="fp32") for each in (checkpoint, path))
    assert exported.runtime.architecture == source.runtime.architecture
    for count in 1, 3:
        images = np.random.default_rng(0).integers(60, 120, (count, 32, 32, 3), np.uint8)
        for ours, theirs in zip(exported.runtime(images), source.runtime(images), strict=True):
            assert ours == pytest.approx(theirs, abs=tolerance)
    assert "source_map" not in results(tmp_path / "out")
    assert sys.modules.get("openvino_telemetry") is None
    with open(path, "rb") as file:  # noqa: PTH123
        assert b"site-packages" not in file.read()


@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_int8_keeps_the_score_that_users_get(command, trained, tmp_path, capfd, monkeypatch, kind):
    monkeypatch.setattr(optimised, "best_dtype", lambda device: torch.bfloat16)
    monkeypatch.setattr(optimised, "pack", lambda *_: None)
    network = load_network(trained)
    network.provenance = network.provenance.model_copy(update={"precision": "bf16"})
    write_checkpoint(tmp_path / "half.ckpt", snapshot(network))
    capfd.readouterr()
    command("export", "checkpoint=half.ckpt", f"format={kind}", *INT8)
    assert not capfd.readouterr().err
    checked = results(tmp_path / "out")
    assert checked["source_map"] > 0.25
    assert checked["map"] > 0.85 * checked["source_map"]

    for model, key, precision in ("half.ckpt", "source_map", "bf16"), ("out", "map", "int8"):
        settings = "split=val", "data.val_images=64", "worst_images=0", f"hydra.run.dir={key}"
        command("evaluate", f"checkpoint={model}", *settings)
        scored = results(tmp_path / key)
        assert (scored["map"], scored["precision"]) == (checked[key], precision)


@pytest.mark.parametrize(
    ("spoil", "message"), [(make_constant, "same boxes for every image"), (mix_up_classes, "falls")]
)
def test_a_useless_int8_export_is_not_kept(refusal, trained, tmp_path, monkeypatch, spoil, message):
    write, *rest = export.FORMATS["onnx"]
    spoilt = lambda network, *others: write(spoil(network), *others)  # noqa: E731
    monkeypatch.setitem(export.FORMATS, "onnx", (spoilt, *rest))
    assert message in refusal("export", f"checkpoint={trained}", *INT8)
    assert not (tmp_path / "out").exists()


def test_int8_says_when_its_source_is_useless(
    command, refusal, trained, checkpoint, tmp_path, capsys
):
    command("export", f"checkpoint={checkpoint}", *INT8, "hydra.run.dir=weak")
    assert "finds next to nothing" in capsys.readouterr().out
    write_checkpoint(tmp_path / "constant.ckpt", snapshot(make_constant(load_network(trained))))
    assert "same boxes for every image" in refusal("export", "checkpoint=constant.ckpt", *INT8)


@pytest.mark.parametrize(("kind", "ends"), [("onnx", ["onnx"]), ("openvino", ["xml", "bin"])])
def test_a_damaged_export_is_refused_by_name(command, checkpoint, tmp_path, kind, ends):
    command("export", f"checkpoint={checkpoint}", f"format={kind}", *DATA, "hydra.run.dir=out")
    model = tmp_path / f"out/model.{ends[0]}"
    if kind == "onnx":
        require("onnx").checker.check_model(model)
        require("onnxruntime").InferenceSession(model)
    else:
        model.write_bytes(model.read_bytes().replace(b"\n", b"\r\n"))  # as Git does on Windows
        require("openvino").Core().read_model(model)
    Detector.load(model)

    for path in (model.with_suffix(f".{end}") for end in ends):
        whole = path.read_bytes()
        middle = len(whole) // 2
        for content in whole[:middle] + bytes(64) + whole[middle + 64 :], whole[:-39], whole[:-9]:
            path.write_bytes(content)
            with pytest.raises(UserError, match=f"{path.name}: "):
                Detector.load(model)
        path.write_bytes(whole)


@pytest.mark.parametrize("kind", ["weights", "onnx", "openvino"])
def test_a_full_disk_gives_one_message(refusal, checkpoint, tmp_path, kind):
    settings = f"checkpoint={checkpoint}", f"format={kind}", *DATA, "hydra.run.dir=out"
    with files_limited_to(20_000):
        message = refusal("export", *settings)
    assert message.startswith(f"Error: Cannot write {tmp_path}/out/model.")
    assert "File too large" in message and not (tmp_path / "out").exists()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
@pytest.mark.parametrize("kind", ["onnx", "openvino"])
def test_a_folder_whose_name_is_not_utf8(checkpoint, tmp_path, kind):
    out = tmp_path / os.fsdecode(b"caf\xe9\n")
    out.mkdir()
    config = {
        "data": {"_target_": "yolo_lightning.data.shapes.Shapes", "train_images": 8},
        "metric": {"_target_": "yolo_lightning.metrics.scoring.Scoring"},
        **{"checkpoint": checkpoint, "format": kind, "precision": "fp32"},
        **{"calibration_images": 1, "trust_code": False, "image_size": None},
    }
    path = Path(export.export(config, RunFolder(out))["path"])
    assert path.parent == out and Detector.load(path).classes == Detector.load(checkpoint).classes


def test_onnx_scores_as_its_checkpoint_did(command, tmp_path):
    command("train", *TINY, "trainer.max_epochs=6", "hydra.run.dir=run")
    command(
        "export", "checkpoint=run/checkpoints/last.ckpt", "format=weights", "hydra.run.dir=slim"
    )
    assert (
        results(tmp_path / "slim")["bytes"]
        < 0.6 * (tmp_path / "run/checkpoints/last.ckpt").stat().st_size
    )
    command("export", "checkpoint=run", *DATA, "hydra.run.dir=onnx")
    command("evaluate", "checkpoint=onnx/model.onnx", *DATA, "hydra.run.dir=out")
    assert results(tmp_path / "out")["map"] == pytest.approx(results(tmp_path / "run")["map"]) != 0


def test_an_export_that_differs_is_not_kept(refusal, checkpoint, tmp_path, monkeypatch):
    monkeypatch.setitem(export.TOLERANCE, "fp16", 1e-9)
    settings = "format=weights", "precision=fp16", "hydra.run.dir=out"
    assert "It was not kept" in refusal("export", f"checkpoint={checkpoint}", *DATA, *settings)
    assert not (tmp_path / "out").exists()


def test_int8_refuses_unrelated_data(refusal, checkpoint, tmp_path):
    data = "data=custom", f"data.root={write_voc_folder(tmp_path / 'data')}"
    message = refusal("export", f"checkpoint={checkpoint}", "precision=int8", *data)
    assert "has none of its classes" in message


def test_a_missing_runtime_gives_the_install_command(refusal, checkpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "openvino", None)
    message = refusal("export", f"checkpoint={checkpoint}", "format=openvino")
    assert 'pip install ".[openvino]"' in message


@pytest.mark.parametrize(("trunk", "dropped"), [("mobilenetv4_conv_small", 0), ("test_resnet", 1)])
def test_dense_models_whose_trunks_pad_export_for_any_shape(command, tmp_path, trunk, dropped):
    part = {"name": "timm", "model": trunk, "drop_stages": dropped}
    head, path = {"name": "dense", "filters": 8}, tmp_path / "model.ckpt"
    architecture = tiny_architecture(trunk=part, head=head, dense=True, grid_size=7, image_size=64)
    write_checkpoint(path, snapshot(Yolo(architecture)))
    command("export", f"checkpoint={path}", *DATA, "hydra.run.dir=out")
    source, exported = (Detector.load(each, precision="fp32") for each in (path, tmp_path / "out"))
    for shape in (1, 32, 160, 3), (3, 96, 64, 3):
        images = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        for ours, theirs in zip(exported.runtime(images), source.runtime(images), strict=True):
            assert ours == pytest.approx(theirs, abs=1e-3)
