"""Whatever interrupts a run, resuming it gives the unbroken run's weights."""

import io
import multiprocessing
import os
import random
import signal
import sys
import threading
from pathlib import Path

import pytest
import torch
from filelock import FileLock
from helpers import TINY, assert_same_weights, contents, finish, results, signal_at, start, wait_for
from tqdm import tqdm

from yolo_lightning import train
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.callbacks import checkpoints
from yolo_lightning.training.module import YoloModule

RUN = [*TINY, "trainer.max_epochs=3"]


def validations(folder):
    rows = RunFolder(folder).read_metrics()
    return [(row["step"], row["val/loss"]) for row in rows if "val/loss" in row]


@pytest.mark.parametrize(
    ("hook", "call", "settings"),
    [
        *(("on_train_batch_start", call, []) for call in (1, 3, 4, 5, 7, 12)),
        ("on_validation_epoch_end", 2, []),
        ("on_test_epoch_end", 1, []),
        ("on_train_batch_start", 11, ["trainer.accumulate_grad_batches=2", "optimizer=adamw"]),
        ("on_train_batch_start", 6, ["data.workers=2"]),
        ("on_train_batch_start", 4, ["data.workers=1", "trainer.limit_train_batches=2"]),
        ("on_train_batch_start", 4, ["data.val_images=0", "data.val_fraction=0"]),
        ("on_train_batch_start", 4, ["trainer.check_val_every_n_epoch=2"]),
    ],
)
def test_a_signal_saves_and_resuming_is_exact(
    command, monkeypatch, tmp_path, capsys, hook, call, settings
):
    command("train", *RUN, *settings, "hydra.run.dir=whole")
    number = signal.SIGINT if call % 2 else signal.SIGTERM
    with monkeypatch.context() as patch, pytest.raises(SystemExit) as exit:
        signal_at(patch, hook, call, number)
        command("train", *RUN, *settings, "hydra.run.dir=broken")
    assert exit.value.code == 128 + number
    assert f"train resume={tmp_path / 'broken'}" in capsys.readouterr().err

    command("train", "resume=broken")

    whole, broken = tmp_path / "whole", tmp_path / "broken"
    assert "Resuming at step" in capsys.readouterr().out
    assert_same_weights(whole, broken)
    assert validations(whole) == validations(broken)
    assert results(whole) | {"train_seconds": 0} == results(broken) | {"train_seconds": 0}
    assert not list(tmp_path.glob("runs/*/*"))


def run_until_killed(arguments, moment, in_a_save):
    """Dies half-way through writing a checkpoint, or a little after a batch begins."""
    tqdm.set_lock(threading.RLock())  # the inherited one is shared with the parent
    checkpoints.WORK_PER_SAVE = checkpoints.MAX_UNSAVED_SECONDS = 0  # save at every chance
    owner, name = (torch, "save") if in_a_save else (YoloModule, "on_train_batch_start")
    original, calls = getattr(owner, name), []

    def fatal(*given):
        calls.append(name)
        if len(calls) == moment and in_a_save:
            whole = io.BytesIO()
            original(given[0], whole)
            given[1].write(whole.getvalue()[: whole.tell() // 2])
            given[1].flush()
            os.kill(os.getpid(), signal.SIGKILL)
        elif len(calls) == moment:
            threading.Timer(random.uniform(0, 0.03), os.kill, [os.getpid(), signal.SIGKILL]).start()
        return original(*given)

    setattr(owner, name, fatal)
    sys.argv = ["train", *arguments]
    train.main()


def test_sigkill_at_ten_random_moments(command, tmp_path):
    command("train", *RUN, "hydra.run.dir=whole")
    context, rng = multiprocessing.get_context("fork"), random.Random(0)
    for attempt in range(10):
        folder = tmp_path / f"killed{attempt}"
        arguments = [*RUN, f"hydra.run.dir={folder}"], rng.randint(1, 12), attempt % 2
        process = context.Process(target=run_until_killed, args=arguments)
        process.start()
        process.join(120)
        assert process.exitcode == -signal.SIGKILL

        command("train", f"resume={folder}")

        assert_same_weights(tmp_path / "whole", folder)
        assert validations(tmp_path / "whole") == validations(folder)
        assert results(folder)["val_map"] == results(tmp_path / "whole")["val_map"]


def test_sigterm_to_every_process_mid_epoch(command, tmp_path):
    settings = *TINY, "data.train_images=800", "data.workers=1", "trainer.max_epochs=1"
    process = start(*settings, "hydra.run.dir=broken", start_new_session=True)
    wait_for((tmp_path / "broken/metrics.csv").exists, process)
    os.killpg(process.pid, signal.SIGTERM)
    _, err = finish(process, 143)
    assert err.split() == [
        *["Stopped.", "To", "continue:", "python", "-m", "yolo_lightning.train"],
        f"resume={tmp_path / 'broken'}",
    ]
    command("train", "resume=broken")
    command("train", *settings, "data.workers=0", "hydra.run.dir=whole")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_full_disk_is_an_error_and_the_run_goes_on_later(command, refusal, monkeypatch, tmp_path):
    def fill_disk(self, batch, batch_idx):
        if self.global_step == 5:
            (tmp_path / "full/checkpoints/.last.ckpt.partial").symlink_to("/dev/full")
        original(self, batch, batch_idx)

    original = YoloModule.on_train_batch_start
    with monkeypatch.context() as patch:
        patch.setattr(YoloModule, "on_train_batch_start", fill_disk)
        message = refusal("train", *RUN, "hydra.run.dir=full")
    assert "last.ckpt: No space left on device" in message and "resume=" in message
    command("train", "resume=full")
    command("train", *RUN, "hydra.run.dir=whole")
    assert_same_weights(tmp_path / "whole", tmp_path / "full")


def test_nothing_overwrites_a_run(command, refusal, tmp_path, capsys):
    command("train", *TINY, "hydra.run.dir=run")
    before = contents(tmp_path / "run")
    assert "already holds a run" in refusal("train", *TINY, "seed=1", "hydra.run.dir=run")
    assert "loss.lambda_coord=5.0" in refusal("train", "resume=run", "loss.lambda_coord=1")
    assert "cannot become" in refusal("train", "resume=run", "model=yolo")
    assert "trainer: Precision" in refusal(
        "train", "resume=run", "trainer.max_epochs=9", "trainer.precision=8"
    )
    capsys.readouterr()
    command("train", *TINY, "resume=run/checkpoints/last.ckpt")
    assert "epoch" not in capsys.readouterr().out
    assert contents(tmp_path / "run") == before


def test_a_folder_in_use_is_refused(refusal, tmp_path):
    (tmp_path / "run").mkdir()
    with FileLock(tmp_path / "run/.lock"):
        assert "in use" in refusal("train", *TINY, "hydra.run.dir=run")


def test_a_finished_run_can_be_made_longer(command, refusal, monkeypatch, tmp_path):
    command("train", *TINY, "hydra.run.dir=run")
    assert "past epoch 1" in refusal("train", "resume=run", "trainer.max_epochs=1")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 2, signal.SIGTERM)
        command("train", "resume=run", "trainer.max_epochs=4")
    assert not RunFolder(tmp_path / "run").read_results()
    command("train", "resume=run")
    assert [step for step, _ in validations(tmp_path / "run")] == ["4", "8", "12", "16"]


@pytest.mark.parametrize("fault", ["cut short", "has format 9"])
def test_resuming_a_bad_checkpoint_changes_nothing(command, refusal, tmp_path, fault):
    command("train", *TINY, "hydra.run.dir=run")
    folder = RunFolder(tmp_path / "run")
    folder.results.unlink()
    torch.save(torch.load(folder.last) | {"format_version": 9}, folder.last)
    if fault == "cut short":
        os.truncate(folder.last, 5000)
    before = contents(folder.path)
    assert fault in refusal("train", "resume=run")
    assert contents(folder.path) == before


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="reads the process's mappings")
def test_a_checkpoint_is_not_mapped_when_it_is_replaced(command, monkeypatch, tmp_path):
    """Windows would refuse."""

    def replace(self, target):
        mapped.append(str(target) in Path("/proc/self/maps").read_text())
        return original(self, target)

    command("train", *TINY, "hydra.run.dir=run")
    mapped, original = [], Path.replace
    monkeypatch.setattr(Path, "replace", replace)
    command("train", "resume=run", "trainer.max_epochs=6")
    assert len(mapped) > 4 and not any(mapped)
