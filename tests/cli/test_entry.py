"""`yolo_lightning.run`, the console script, and whatever a shell may do to a command."""

import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import TINY, TINY_MODEL, finish, results, start, write, write_blocks

import yolo_lightning
from yolo_lightning.cli import layout
from yolo_lightning.system.run_folder import RunFolder


def test_run_does_any_command_again_and_again(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = list(sys.argv), signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM)
    first = yolo_lightning.run("train", *TINY)
    with ThreadPoolExecutor() as pool:  # as a server would
        second = pool.submit(yolo_lightning.run, "train", *TINY).result()
    assert first["folder"] != second["folder"] and first["map"] == second["map"] > 0
    assert first == results(first["folder"]) | {"folder": first["folder"]}
    scored = yolo_lightning.run("evaluate", f"checkpoint={first['folder']}", "data.test_images=9")
    assert scored["map"] == pytest.approx(first["map"])
    with pytest.raises(yolo_lightning.UserError, match=r"Did you mean optimizer\.lr"):
        yolo_lightning.run("train", "lr=1")
    assert before == (sys.argv, signal.getsignal(signal.SIGINT), signal.getsignal(signal.SIGTERM))


def test_the_console_script_lists_and_runs_commands(tmp_path):
    script = Path(sys.executable).with_name("yolo-lightning")
    assert "check_data" in subprocess.check_output([script], text=True)
    assert "runs: ???" in subprocess.check_output([script, "report", "--help"], text=True)
    failed = subprocess.run([script, "trian"], capture_output=True, text=True, check=False)
    assert failed.returncode == 1 and "There is no command trian" in failed.stderr


def test_a_closed_pipe_does_not_end_the_run(tmp_path):
    process = start(*TINY, "hydra.run.dir=run", cwd=tmp_path)
    process.stdout.readline()
    process.stdout.close()
    assert process.wait(240) == 0 and not process.stderr.read()
    assert results(tmp_path / "run")["status"] == "finished"


@pytest.mark.parametrize("name", ["${cost}", "a${oc.env:HOME}b", os.fsdecode(b"caf\xe9"), "a\nb"])
def test_any_path_and_class_name_is_taken_as_it_stands(command, tmp_path, capsys, name):
    root = write_blocks(tmp_path / "data", 12).rename(tmp_path / name)
    for end in "png", "txt":
        (root / f"0.{end}").rename(root / f"{name}.{end}")
    (root / "classes.txt").unlink()
    write(root / "data.yaml", 'names: ["a\\rb ${x}", "%s"]' % ("long" * 75))
    folder = RunFolder(tmp_path / f"run {name}".replace("oc.env:", ""))
    settings = "data=custom", f"data.root={name}", "data.val_fraction=0.3", "logger=wandb"
    command("train", *TINY_MODEL, *settings, f"hydra.run.dir={folder.path.name}")
    command("train", f"resume={folder.path}", "trainer.max_epochs=3")
    assert "Traceback" not in capsys.readouterr().err
    assert folder.read_config()["data"]["root"] == str(root)
    assert list(results(folder.path)["ap"]) == ["a\rb ${x}", "long" * 75]
    assert ["val/ap/a\rb ${x}" in row for row in folder.read_metrics()] == [True] * 3


def test_hydras_own_interpolations_still_work(command, tmp_path, monkeypatch):
    monkeypatch.setenv("PLACE", "here")
    own = "+side=32", "data.image_size=${side}"
    command("train", *TINY, *own, "seed=4", "hydra.run.dir=${oc.env:PLACE}/${seed}")
    assert RunFolder(tmp_path / "here/4").read_config()["data"]["image_size"] == 32


HANGING = """
import atexit, time, lightning

class Failing(lightning.Callback):
    def on_train_batch_start(self, trainer, *_):
        atexit.register(time.sleep, 600)  # as destroying NCCL's process group would
        if trainer.global_rank == 1:
            raise KeyError("only here")
"""


def test_one_ranks_error_ends_the_job_without_waiting_for_the_others(tmp_path):
    write(tmp_path / "hanging.py", HANGING)
    env = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "MASTER_ADDR": "127.0.0.1"}
    env |= {"MASTER_PORT": str(layout._free_port()), "WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2"}
    settings = *TINY, "callbacks.failing={_target_:hanging.Failing}"
    ranks = [
        start(*settings, cwd=tmp_path, env=env | {"RANK": n, "LOCAL_RANK": n, "GROUP_RANK": "0"})
        for n in "01"
    ]
    assert "KeyError: 'only here'" in finish(ranks[1], 1)[1]
    finish(ranks[0], 1)
