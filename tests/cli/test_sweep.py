import json
import signal
import subprocess
import sys

import pytest
from helpers import TINY, assert_same_weights, finish, results, signal_at, start, wait_for, write

import yolo_lightning
from yolo_lightning.cli.arguments import quote_path
from yolo_lightning.cli.job_names import job_name
from yolo_lightning.cli.sweep import Sweep
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.system.run_folder import RunFolder

GRID = ["loss.lambda_coord=1,5", "loss.lambda_noobj=0.1,0.5"]
NAMES = [f"lambda_coord-{a}_lambda_noobj-{b}" for a in (1, 5) for b in (0.1, 0.5)]


def dashboard(folder):
    """The records of the offline wandb runs in a folder, a list for each."""
    inspect = [sys.executable, "-m", "wandb", "leet", "inspect", "--json"]
    return [
        [json.loads(line) for line in subprocess.check_output([*inspect, file]).splitlines()]
        for file in sorted(folder.glob("wandb/offline-run-*/*.wandb"))
    ]


def of_type(records, kind):
    return [record[kind] for record in records if record["type"] == kind]


@pytest.mark.parametrize(
    "how", [["trainer.devices=2"], ["hydra/launcher=parallel", "hydra.launcher.n_jobs=2"]]
)
def test_a_grid_makes_one_folder_with_a_run_and_a_dashboard_a_job(tmp_path, how):
    _, err = finish(start("-m", *TINY, "logger=wandb", *GRID, *how, cwd=tmp_path))
    assert not err
    (sweep,) = tmp_path.glob("runs/*/*")
    assert sorted(path.name for path in sweep.iterdir() if path.is_dir()) == NAMES
    for name in NAMES:
        (records,) = dashboard(sweep / name)
        run = of_type(records, "run")[0]
        assert (run["display_name"], run["run_group"]) == (name, sweep.name)
        loss = run["config"]["update"]["loss"]
        assert name == "lambda_coord-{lambda_coord}_lambda_noobj-{lambda_noobj}".format(**loss)

        history = [each["item"] for each in of_type(records, "history")]
        assert max(row.get("val/map", 0) for row in history) == results(sweep / name)["val_map"]
        keys = {key for row in history for key in row}
        assert {"lr", "images_per_second", "train/centre", "val/size", "val/ap/triangle"} <= keys
        assert not of_type(records, "stats")


def test_a_resumed_run_continues_its_dashboard_with_true_boxes(command, tmp_path):
    command("train", *TINY, "logger=wandb", "trainer.max_epochs=1", "hydra.run.dir=run")
    command("train", "resume=run", "trainer.max_epochs=2")
    first, second = dashboard(tmp_path / "run")
    assert of_type(first, "run")[0]["run_id"] == of_type(second, "run")[0]["run_id"]
    assert of_type(second, "run")[0]["resume"]  # or `wandb sync` would start it again
    assert {row["item"]["trainer/global_step"] for row in of_type(second, "history")} == {8}

    layers = [json.loads(path.read_bytes()) for path in tmp_path.rglob("*.boxes2D.json")]
    drawn = [[list(box["position"].values()) for box in layer["box_data"]] for layer in layers]
    sample = Shapes(train_images=1, val_images=1, test_images=0).load().splits["val"][0]
    assert (sample.objects.boxes / 128).tolist() in drawn
    assert any("scores" in box for layer in layers for box in layer["box_data"])


def test_a_sweep_survives_divergence_and_a_signal(command, refusal, tmp_path, capfd):
    settings = *TINY, "trainer.gradient_clip_val=null", "trainer.max_epochs=20"
    sweep = "-m", *settings, "optimizer.lr=1e9,0.001", "hydra.sweep.dir=sweep"
    wild, tame = tmp_path / "sweep/lr-1000000000.0", tmp_path / "sweep/lr-0.001"
    process = start(*sweep)
    wait_for(RunFolder(tame).last.exists, process)
    process.send_signal(signal.SIGTERM)
    _, err = finish(process, 143)
    assert "diverged" in err and f"hydra.sweep.dir={tmp_path / 'sweep'}" in err
    assert results(wild)["status"] == "diverged" and not RunFolder(tame).read_results()

    command("train", *sweep)
    out = capfd.readouterr().out
    assert f"[{wild.name}] already done" in out and f"[{tame.name}] Resuming" in out
    command("train", *settings, "optimizer.lr=0.001", "hydra.run.dir=whole")
    assert_same_weights(tmp_path / "whole", tame)

    assert "These jobs failed" in refusal("train", *sweep, "seed=5")
    assert "holds a run with seed=0" in capfd.readouterr().err


def test_job_names_are_readable_distinct_and_stay_in_the_folder():
    assert job_name({"seed": "1", "model": "yolo"}) == "model-yolo_seed-1"
    assert job_name({"a.lr": "1", "+b.lr": "2"}) == "a.lr-1_b.lr-2"
    names = {job_name({"data.root": root}) for root in ("../a/b", "../a b", "x" * 300)}
    assert len(names) == 3 and all("/" not in name and len(name) < 120 for name in names)


def test_a_swept_path_may_be_null():
    assert quote_path("init_from=null,my run", sweep=True) == "init_from=null,'my run'"
    assert job_name({"init_from": "'trunk'"}) == "init_from-trunk"


def test_a_sweep_through_submitit_skips_and_resumes(command, tmp_path, monkeypatch):
    command("train", *TINY, "seed=1", "hydra.run.dir=whole")
    command("train", *TINY, "logger.group=sweep", "hydra.run.dir=sweep/seed-0")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 3, signal.SIGTERM)
        command("train", *TINY, "seed=1", "hydra.run.dir=sweep/seed-1")
    sweep = "-m", *TINY, "seed=0,1", "hydra/launcher=submitit_local", "hydra.sweep.dir=sweep"
    jobs = yolo_lightning.run("train", *sweep)["runs"]

    logs = "".join(path.read_text() for path in tmp_path.glob("sweep/.submitit/*/*.out"))
    assert "[seed-0] already done" in logs and "[seed-1] Resuming at step 3" in logs
    assert_same_weights(tmp_path / "whole", tmp_path / "sweep/seed-1")
    assert [job["folder"].name for job in jobs] == ["seed-0", "seed-1"]
    assert jobs[1]["map"] == results(tmp_path / "whole")["map"]


def test_a_cluster_job_does_without_the_command_that_sent_it(tmp_path):
    gone = Sweep(tmp_path, tmp_path / "notes", owner=None, threads={})
    gone.note("job-0")
    with gone.slot(1) as slot:
        assert (slot, gone.stop_signal(), list(tmp_path.iterdir())) == (0, 0, [])


def test_an_experiment_can_be_a_sweep(command, tmp_path):
    sweeper = "hydra: {mode: MULTIRUN, sweeper: {params: {seed: choice(3)}}}"
    write(tmp_path / "conf/experiment/seeds.yaml", f"# @package _global_\n{sweeper}")
    command("train", "--config-dir=conf", "experiment=seeds", *TINY, "hydra.sweep.dir=sweep")
    assert RunFolder(tmp_path / "sweep/seed-3").read_config()["seed"] == 3
