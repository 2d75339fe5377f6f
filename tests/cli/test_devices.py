"""Real gloo processes on the CPU."""

import os
import signal
import subprocess

import psutil
import pytest
import torch
from helpers import TINY, assert_same_weights, finish, results, start, wait_for
from lightning.pytorch.strategies import SingleDeviceStrategy, Strategy

from yolo_lightning.cli import layout
from yolo_lightning.cli.layout import Layout
from yolo_lightning.cli.sweep import Sweep
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.system.hardware import loader_workers
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.distributed import unused_weights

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


def test_a_parallel_sweep_gives_each_gpu_its_share_of_loader_workers(monkeypatch, tmp_path):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 8)
    monkeypatch.setattr("yolo_lightning.cli.layout.usable_cores", lambda: 64)
    monkeypatch.setattr("yolo_lightning.system.launcher.usable_cores", lambda: 64)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # as in joblib's workers, and on some clusters
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES")
    assert loader_workers(torch.device("cuda"), local_processes=8) == 7

    placed = Layout.of({"trainer": {"devices": 1, "num_nodes": 1, "accelerator": "auto"}}, -1)
    sweep = Sweep(tmp_path, tmp_path, os.getpid(), threads={})
    (environment,) = placed.environments(3, sweep.environment())
    assert environment["OMP_NUM_THREADS"] == "8"
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert loader_workers(torch.device("cuda")) == 7


def test_layers_after_a_trunks_last_output_do_not_stall_ddp(command, tmp_path):
    trunk = (
        "model.trunk.model=test_efficientnet",
        "model.trunk.drop_stages=1",
        "model.head.filters=8",
    )
    settings = [each for each in EXACT if ".layers=" not in each]
    settings += ["model=convolutional", "model.pretrained=false", *trunk, "trainer.devices=2"]
    command("train", *settings, "metric.protocol=coco", "hydra.run.dir=run")
    assert unused_weights(load_network(RunFolder(tmp_path / "run").best))
    assert (results(tmp_path / "run")["images"], results(tmp_path / "run")["protocol"]) == (
        9,
        "coco",
    )


def test_a_process_is_asked_to_stop_without_a_signal(command, tmp_path, monkeypatch):
    """On Windows, `terminate` is a hard kill."""
    monkeypatch.setattr(subprocess.Popen, "terminate", subprocess.Popen.kill)
    monkeypatch.setattr(Sweep, "stop_signal", lambda _: signal.SIGINT * folder.metrics.exists())
    folder = RunFolder(tmp_path / "sweep/run")
    with pytest.raises(SystemExit):
        command("train", "-m", *TINY, "trainer.max_epochs=9999", "hydra.sweep.dir=sweep")
    assert torch.load(folder.last)["global_step"] >= int(folder.read_metrics()[-1]["step"])


def test_data_is_read_before_the_processes_meet(command, monkeypatch):
    """From then on, a process that waits for a download gives up after 30 minutes."""
    order, read = [], Shapes.read
    monkeypatch.setattr(Shapes, "read", lambda *given: order.append("read") or read(*given))
    monkeypatch.setattr(Strategy, "setup_environment", lambda _: order.append("meet"))
    monkeypatch.setattr(SingleDeviceStrategy, "barrier", lambda *_, **__: order.append("wait"))
    command("train", *TINY)
    assert order[:2] == ["read", "meet"]
