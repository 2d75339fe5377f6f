"""What earlier releases wrote still opens, scores the same and resumes. See `releases/`."""

import json
import tarfile
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import contents, results, weights, write, write_blocks

from yolo_lightning import Detector, YoloModule

DATA = "data=custom", "data.root=data"
CLOSE = {"rtol": 0, "atol": 2e-3}  # the files were made on one particular CPU


def assert_resumes_to(finished, interrupted, command):
    """Not exactly: versions of OpenCV round the augmented colours differently."""

    def distance():
        a, b = weights(finished), weights(interrupted)
        return torch.cat([(a[key] - b[key]).flatten() for key in a if "weight" in key]).norm()

    before = distance()
    command("train", f"resume={interrupted}")
    assert distance() < 0.1 * before


def unpack(name, tmp_path):
    with tarfile.open(Path(__file__).with_name("releases") / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    for path in tmp_path.rglob("config.yaml"):
        path.write_text(path.read_text().replace("FOLDER", str(tmp_path)))


@pytest.fixture
def expected(tmp_path):
    unpack("format1", tmp_path)
    return json.loads((tmp_path / "expected.json").read_bytes())


@pytest.mark.parametrize("name", ["finished", "weights", "onnx", "openvino"])
def test_models_score_the_same_on_the_same_images(command, expected, tmp_path, name):
    settings = *DATA, "data.val_fraction=0.25", "metric.protocol=coco", "hydra.run.dir=out"
    command("evaluate", f"checkpoint={name}", *settings)
    scored = results(tmp_path / "out")
    assert scored["map"] == pytest.approx(expected[name], abs=1e-6)
    assert (scored["split"], scored["trained_on"]) == ("val", 0)
    assert Detector.load(tmp_path / name)(tmp_path / "data/0.png").names[0] == "blue"


def test_a_runs_config_says_what_it_held_out(command, refusal, expected, tmp_path):
    command("evaluate", "checkpoint=finished", *DATA, "data.split_seed=3", "hydra.run.dir=out")
    assert results(tmp_path / "out")["images"] == results(tmp_path / "finished")["images"]
    message = refusal("evaluate", "checkpoint=onnx", *DATA, "data.split_seed=3")
    assert "data.val_fraction and data.split_seed" in message


def test_an_interrupted_run_resumes_to_the_same_weights(command, expected, tmp_path):
    assert_resumes_to(tmp_path / "finished", tmp_path / "interrupted", command)
    for key in "map", "images":
        assert results(tmp_path / "interrupted")[key] == results(tmp_path / "finished")[key]


def test_so_does_one_with_cached_views_and_auto_settings(command, expected, tmp_path):
    command("train", "resume=cached")
    unbroken = torch.load(tmp_path / "cached-unbroken.ckpt")["state_dict"]
    torch.testing.assert_close(weights(tmp_path / "cached", "best"), unbroken, **CLOSE)
    assert results(tmp_path / "cached")["map"] == pytest.approx(expected["cached"], abs=1e-6)


def test_a_finished_run_can_be_made_longer_and_start_another(command, expected, tmp_path):
    for epochs in 41, 42:  # the second time from today's format
        command("train", "resume=finished", f"trainer.max_epochs={epochs}")
    assert [results(tmp_path / "finished")[key] for key in ("max_epochs", "map")] == [42, 1]
    module = YoloModule.load_from_checkpoint(tmp_path / "cached/checkpoints/last.ckpt")
    assert (module.classes, type(module.loss).__name__) == (("blue", "red"), "IouLoss")


def test_a_half_done_sweep_goes_on(command, expected, tmp_path, capfd):
    done = contents(tmp_path / "sweep/seed-0")
    command("train", *expected["sweep"], "hydra.sweep.dir=sweep")
    out = capfd.readouterr().out
    assert "[seed-0] already done" in out and "[seed-1] Resuming at step" in out
    assert contents(tmp_path / "sweep/seed-0") == done
    jobs = [results(tmp_path / f"sweep/seed-{seed}") for seed in range(3)]
    assert all(job["map"] > 0.3 for job in jobs)
    assert len({job["images"] for job in jobs}) == 1  # or its seeds would not compare
    command("report", "runs=sweep", "hydra.run.dir=report")
    assert "3 finished" in (tmp_path / "report/report.csv").read_text()


@pytest.mark.parametrize("what", ["labels", "images"])
def test_other_data_is_refused_as_far_as_the_format_can_tell(refusal, expected, tmp_path, what):
    if what == "labels":
        for index in range(60):
            write(tmp_path / f"data/{index}.txt", f"{index % 2} 0.5 0.5 0.2 0.2")
    else:
        write(write_blocks(tmp_path / "data", 20, first=100) / "classes.txt", "blue\nred")
    assert f"{what} are different" in refusal("train", "resume=finished", "trainer.max_epochs=50")


def test_format_2_scores_the_same_and_resumes(command, tmp_path):
    unpack("format2", tmp_path)
    finished = results(tmp_path / "finished")
    for name in "finished", "onnx":
        command(
            "evaluate",
            f"checkpoint={name}",
            *DATA,
            "data.val_fraction=0.25",
            f"hydra.run.dir=on_{name}",
        )
        assert results(tmp_path / f"on_{name}")["map"] == pytest.approx(finished["map"]) != 0
    assert_resumes_to(tmp_path / "finished", tmp_path / "interrupted", command)


def test_a_model_keeps_the_pixel_mapping_that_it_was_trained_with(checkpoint, tmp_path):
    unpack("format2", tmp_path)
    twelve_bits = np.arange(4096, dtype=np.uint16).reshape(64, 64)
    for name in "finished", "onnx":
        assert Detector.load(tmp_path / name).read(twelve_bits).max() == 15
    assert Detector.load(checkpoint).read(twelve_bits).max() == 255
