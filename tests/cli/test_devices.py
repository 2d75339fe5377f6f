"""Real gloo processes on the CPU."""

import os
import signal

import psutil
import pytest
from helpers import TINY, assert_same_weights, finish, results, start, wait_for

from yolo_lightning.cli import layout
from yolo_lightning.cli.layout import Layout
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.system.run_folder import RunFolder

# A batch of 7, and splits of 1 and 9 images, divide evenly among nobody.
EXACT = [*TINY, "model.batch_norm=false", "model.dropout=0", "data.batch_size=7"]
EXACT += ["data.val_images=1"]
CLOSE = {"rtol": 1e-4, "atol": 1e-5}


def assert_same_run(a, b):
    assert_same_weights(a, b, **CLOSE)
    assert results(a)["images"] == results(b)["images"] == 9
    assert results(a)["map"] == pytest.approx(results(b)["map"], abs=1e-6)
    assert results(a)["map"] > 0
    for ours, theirs in zip(*(RunFolder(each).read_metrics() for each in (a, b)), strict=True):
        for key in ("train/loss", "val/loss", "val/map"):
            assert float(ours.get(key, 0)) == pytest.approx(float(theirs.get(key, 0)), rel=1e-4)


def test_accumulation_gives_the_whole_batchs_weights(command, tmp_path):
    command("train", *EXACT, "hydra.run.dir=whole")
    command("train", *EXACT, "trainer.accumulate_grad_batches=3", "hydra.run.dir=parts")
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def test_two_processes_equal_one(command, tmp_path, capfd):
    command("train", *EXACT, "hydra.run.dir=one")
    capfd.readouterr()
    command("train", *EXACT, "trainer.devices=2", "hydra.run.dir=two")
    assert_same_run(tmp_path / "one", tmp_path / "two")
    out, err = capfd.readouterr()
    assert out.count("epoch 1/2") == 1 and "2 × cpu" in out and not err


def test_under_torchrun_there_is_one_folder(command, tmp_path):
    port = layout._free_port()
    torchrun = "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "-m"
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    finish(
        start(*torchrun, "yolo_lightning.train", *EXACT, module="torch.distributed.run", env=env)
    )
    (folder,) = tmp_path.glob("runs/train/*")
    command("train", *EXACT, "hydra.run.dir=one")
    assert_same_run(tmp_path / "one", folder)


def test_two_nodes_with_sruns_environment(command, tmp_path):
    slurm = os.environ | {
        **dict.fromkeys(("SLURM_NTASKS", "SLURM_STEP_NUM_TASKS", "SLURM_STEP_NUM_NODES"), "2"),
        "SLURM_NTASKS_PER_NODE": "1",
        "SLURM_LOCALID": "0",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(layout._free_port()),
        "GLOO_SOCKET_IFNAME": "lo",
    }
    ranks = [start(*EXACT, env=slurm | {"SLURM_PROCID": n, "SLURM_NODEID": n}) for n in "01"]
    assert ["Checkpoint:" in finish(rank)[0] for rank in ranks] == [True, False]
    (folder,) = tmp_path.glob("runs/train/*")
    command("train", *EXACT, "hydra.run.dir=one")
    assert_same_run(tmp_path / "one", folder)


def test_a_dead_rank_is_named_and_a_signal_stops_them_all(command, tmp_path):
    settings = *EXACT, "trainer.max_epochs=40"
    folder = RunFolder(tmp_path / "two")
    process = start(*settings, "trainer.devices=2", "hydra.run.dir=two")
    wait_for(folder.last.exists, process)
    ranks = psutil.Process(process.pid).children()
    next(rank for rank in ranks if rank.environ()["RANK"] == "1").kill()
    _, err = finish(process, 1)
    assert "rank 1 died of SIGKILL" in err and "resume=" in err and "Traceback" not in err
    assert not any(rank.is_running() for rank in ranks)

    saved = folder.last.stat().st_mtime_ns
    process = start("resume=two")
    wait_for(lambda: folder.last.stat().st_mtime_ns != saved, process)
    process.send_signal(signal.SIGTERM)
    assert "resume=" in finish(process, 143)[1]

    command("train", "resume=two", "trainer.devices=1")
    command("train", *settings, "hydra.run.dir=one")
    assert_same_weights(tmp_path / "one", folder.path, rtol=0, atol=2e-2)


def test_a_batch_script_is_not_a_launcher(monkeypatch):
    monkeypatch.setenv("SLURM_NTASKS", "8")
    monkeypatch.setenv("SLURM_PROCID", "0")
    assert Launcher.detect() is None


def test_jobs_side_by_side_get_gpus_of_their_own(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,3,5,7")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 4)
    trainer = {"devices": 2, "num_nodes": 1, "accelerator": "auto"}
    placed = Layout.of({"trainer": trainer}, side_by_side=-1)
    visible = [[env["CUDA_VISIBLE_DEVICES"] for env in placed.environments(n)] for n in (0, 1)]
    assert (placed.slots, visible) == (2, [["2,3", "2,3"], ["5,7", "5,7"]])
