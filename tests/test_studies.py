"""Each study's own script, at a tiny size."""

import csv
import os
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import hydra
import pytest
from helpers import TINY, TRUNK, finish, results, write, write_voc_folder
from omegaconf import OmegaConf

from yolo_lightning.system.presets import CONF
from yolo_lightning.system.run_folder import flatten

STUDIES = Path(__file__).parents[1] / "experiments"
SMALL = "data.image_size=64", "model.grid_size=4", "trainer.max_epochs=1", "seed=0"


@pytest.fixture
def study(tmp_path):
    def run(name, *arguments):
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        process = subprocess.Popen(
            ["sh", STUDIES / name / "run.sh", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        finish(process)

    return run


@pytest.fixture
def data(tmp_path):
    return f"data.root={write_voc_folder(tmp_path / 'my data')}", "data.val_fraction=0.4"


def reported(tmp_path, column):
    (table,) = tmp_path.glob("runs/report/*/report.csv")
    assert table.with_suffix(".png").exists()
    rows = csv.DictReader(table.read_text(encoding="utf-8-sig").splitlines())
    return {row[column]: row["status"] for row in rows}


def test_lambdas(study, data, pretrained, tmp_path):
    study("lambdas", *data, *pretrained, *SMALL, "loss.lambda_coord=1,5", "loss.lambda_noobj=1")
    assert reported(tmp_path, "loss.lambda_coord") == {"1": "1 finished", "5": "1 finished"}


def test_ladder(study, data, pretrained, tmp_path):
    short = "data.image_size=64", "trainer.max_epochs=1", "seed=0"
    study("ladder", *data, *pretrained, *short, "experiment=glob([step1*,step7*])")
    steps = ["step1_convolutional_head", "step7_convnext"]
    assert reported(tmp_path, "experiment") == dict.fromkeys(steps, "1 finished")


def test_the_ladder_climbs_from_the_paper_to_finetune():
    def settings(*overrides):
        search = f"hydra.searchpath=[file://{STUDIES / 'ladder'}]"
        with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
            return flatten(OmegaConf.to_container(hydra.compose("train", [search, *overrides])))

    steps = [
        settings(f"experiment={each.stem}") for each in sorted(STUDIES.glob("ladder/*/*.yaml"))
    ]
    assert steps[0] == settings("model=yolo_resnet18", "data.image_size=224", "data.batch_size=8")
    assert all(a != b for a, b in pairwise(steps))
    best = settings("experiment=finetune")
    differing = {key for key in best | steps[-1] if best.get(key) != steps[-1].get(key)}
    assert differing == {"metric.nms_iou", "trainer.max_epochs", "trainer.check_val_every_n_epoch"}


def test_analyses(study, checkpoint, tmp_path):
    root = write_voc_folder(tmp_path / "data", names=("ellipse", "triangle"))
    write(tmp_path / "other/comp4_det_test_ellipse.txt", "0 0.9 5 9 40 40\n6 0.8 11 9 46 40")
    study("analyses", checkpoint, "other", "data=custom", f"data.root={root}")
    folder = tmp_path / "runs/analyses"
    assert results(folder / "with_nms")["rescore"]["ap_before"]["ellipse"] == pytest.approx(1)
    assert "paper-YOLO,0.655" in (folder / "with_nms/errors.csv").read_text()
    kept, every = ((folder / f"{n}_nms/detections/coco.json").stat() for n in ("with", "without"))
    assert kept.st_size < every.st_size


def test_table1(study, checkpoint, tmp_path):
    trunk = "~model.trunk", f"+model.trunk={{name:darknet,layers:{TRUNK}}}"
    tiny = "data=shapes", *trunk, *TINY[1:], f"init_from={checkpoint}"
    study("table1", checkpoint, checkpoint, *tiny)
    models = ["fast_yolo", "yolo", "yolo_vgg16"]
    assert reported(tmp_path, "model") == dict.fromkeys(models, "1 finished")
