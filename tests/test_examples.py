"""`examples/`, and the rule for code that a stored file names."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import nbformat
import numpy as np
import pytest
from helpers import TINY, assert_same_weights, results, signal_at, weights, write, write_image
from nbclient import NotebookClient

from yolo_lightning import Detector, UserError, YoloModule
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.trust import outside_code

EXAMPLES = Path(__file__).parents[1] / "examples"
RINGS = "--config-dir", "conf", "experiment=rings", "logger=csv", "trainer.precision=32-true"
SHORT = *RINGS, "data.count=40", "trainer.max_epochs=2"


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "own_project", tmp_path, dirs_exist_ok=True)
    monkeypatch.syspath_prepend(tmp_path)
    yield tmp_path
    forget_project()


def forget_project():
    for name in [name for name in sys.modules if name.startswith("rings")]:
        del sys.modules[name]


def test_the_outside_project_trains_predicts_and_exports(command, project):
    script = Path(sys.executable).with_name("yolo-lightning")
    subprocess.run([script, "train", *RINGS, "hydra.run.dir=run"], cwd=project, check=True)
    rows = RunFolder(project / "run").read_metrics()
    assert results(project / "run")["map"] > 0.8
    assert float(rows[0]["gradient_norm"]) > 0 and float(rows[-1]["val/count_error"]) < 0.5

    trust = "checkpoint=run", "trust_code=true"
    command("predict", *trust, f"source={write_image(project / 'a.png')}", "hydra.run.dir=found")
    assert (project / "found/images/a.png").exists()
    command("export", *trust, "hydra.run.dir=onnx")
    command(
        "evaluate", "--config-dir", "conf", "checkpoint=onnx", "data=rings", "hydra.run.dir=out"
    )
    assert results(project / "out")["map"] == pytest.approx(results(project / "run")["map"])


def test_it_resumes_with_the_buffer_of_its_loss(command, project, monkeypatch, capsys):
    settings = *SHORT, "augment.jitter=0.4"  # which crops some objects away
    command("train", *settings, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 3, signal.SIGTERM)
        command("train", *settings, "hydra.run.dir=broken")
    assert capsys.readouterr().err.endswith("broken trust_code=true\n")
    command("train", "resume=broken", "trust_code=true")
    assert_same_weights(project / "whole", project / "broken")
    assert weights(project / "broken")["loss.objects"] < 1
    module = YoloModule.load_from_checkpoint(project / "whole", trust_code=True)
    assert module.loss.objects == weights(project / "whole", "best")["loss.objects"]


def test_nothing_stored_imports_outside_code_unless_it_is_trusted(command, refusal, project):
    command("train", *SHORT, "trust_code=true", "hydra.run.dir=run")
    forget_project()
    for name, *settings in [
        ("train", "resume=run"),
        ("train", *TINY, "init_from=run"),
        ("evaluate", "checkpoint=run"),
        ("predict", "checkpoint=run", "source=."),
        ("export", "checkpoint=run"),
    ]:
        message = refusal(name, *settings)
        assert "rings.trunk.build" in message and "trust_code=true" in message
    for load in Detector.load, YoloModule.load_from_checkpoint:
        with pytest.raises(UserError, match="trust_code=True"):
            load(project / "run")
    command("report", "runs=run")
    assert "rings" not in sys.modules
    command("train", *SHORT, "init_from=run")  # the user's own config names that trunk


def test_a_loss_of_ones_own_is_imported_only_to_train(command, project):
    command("train", *TINY, "loss._target_=rings.loss.BalancedLoss", "hydra.run.dir=run")
    forget_project()
    assert len(Detector.load(project / "run", min_score=0)(np.zeros((9, 9, 3), np.uint8)))
    with pytest.raises(UserError, match=r"rings\.loss\.BalancedLoss"):
        YoloModule.load_from_checkpoint(project / "run")
    assert YoloModule.load_from_checkpoint(project / "run", loss="paper").loss.lambda_coord == 5
    assert "rings" not in sys.modules


def test_parts_are_named_on_the_command_line_too(command, project):
    head = """
from torch import nn

def build(architecture, features):
    shape = architecture.grid_size, architecture.grid_size, architecture.cell_outputs
    output = nn.Linear(features[0] * features[1] * features[2], shape[0] * shape[1] * shape[2])
    return nn.Sequential(nn.Flatten(), output, nn.Unflatten(1, shape))
"""
    write(project / "rings/head.py", head)
    parts = "model.trunk.name=rings.trunk.build", "model.head.name=rings.head.build"
    sweep = "-m", *(each for each in TINY if ".layers=" not in each), *parts, "+model.trunk.width=4"
    for _ in range(2):
        command("train", *sweep, "hydra.sweep.dir=sweep")
    assert weights(project / "sweep/run")["network.head.1.weight"].shape == (3 * 3 * 13, 8 * 2 * 2)


@pytest.mark.parametrize(
    ("target", "allowed"),
    [
        ("torch.optim.RMSprop", True),
        ("albumentations.Blur", True),
        ("lightning.pytorch.callbacks.EarlyStopping", True),
        ("yolo_lightning.loss.PaperLoss", True),
        ("builtins.print", False),
        ("torch.load", False),
        ("torch.nn.parallel.distributed.os.getcwd", False),
        ("yolo_lightning.data.folder.Path", False),
        ("yolo_lightning.data.text.read_json", False),
        ("yolo_lightning.cli.rank.Task", False),
    ],
)
def test_only_components_need_no_trust(target, allowed):
    assert outside_code({"augment": {"extra": [{"_target_": target}]}}) == {target} - {
        allowed and target
    }


def test_the_notebook_runs_and_its_model_detects(tmp_path):
    notebook = nbformat.read(EXAMPLES / "tour.ipynb", as_version=4)
    client = NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}})
    client.execute()
    assert float(notebook.cells[-1].outputs[-1].data["text/plain"]) > 0.5


def test_a_part_is_found_wherever_a_config_hides_it():
    assert outside_code({"module": {"head": {"name": "theirs.build"}}}) == {"theirs.build"}
    nested = {"_target_": "yolo_lightning.YoloModule", "init_from": "x", "trust_code": True}
    assert outside_code({"loss": nested}) == {"yolo_lightning.YoloModule"}
