import sys

import numpy as np
import pytest
from helpers import TINY, results, write_voc_folder

from yolo_lightning import Detector
from yolo_lightning.workflows import export

DATA = "data.train_images=16", "data.val_images=7", "data.test_images=9"


@pytest.mark.parametrize(
    ("kind", "precision", "tolerance"),
    [
        ("weights", "fp32", 0),
        ("weights", "fp16", 2e-3),
        ("onnx", "fp32", 1e-4),
        ("onnx", "int8", 0.05),
        ("openvino", "fp16", 2e-3),
        ("openvino", "int8", 0.05),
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
    assert ("source_map" in results(tmp_path / "out")) == (precision == "int8")
    assert sys.modules.get("openvino_telemetry") is None
    with open(path, "rb") as file:  # noqa: PTH123
        assert b"site-packages" not in file.read()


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
