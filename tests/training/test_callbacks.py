"""Callbacks and loggers, through the command."""

import re
import signal

import psutil
import pytest
import torch
from helpers import (
    LEARNING,
    TINY,
    assert_same_weights,
    finish,
    results,
    signal_at,
    start,
    wait_for,
    weights,
)
from lightning.pytorch.loggers import Logger

from yolo_lightning import Detector, YoloModule
from yolo_lightning.system.run_folder import RunFolder

EMA = "callbacks.ema={_target_:lightning.pytorch.callbacks.EMAWeightAveraging,decay:0.9}"


@pytest.mark.parametrize("averaging", [EMA, "callbacks=weight_averaging"])
def test_best_holds_the_averaged_weights_that_were_scored(
    command, tmp_path, monkeypatch, averaging
):
    def spy(self, batch, batch_idx):
        scored.append(self.network.head.output.weight.detach().clone())
        return step(self, batch, batch_idx)

    scored, step = [], YoloModule.validation_step
    monkeypatch.setattr(YoloModule, "validation_step", spy)
    command("train", *TINY, averaging, "trainer.max_epochs=4", "hydra.run.dir=run")
    folder, name = RunFolder(tmp_path / "run"), "network.head.output.weight"
    maps = [float(row["val/map"]) for row in folder.read_metrics() if "val/map" in row]
    best = max(range(4), key=lambda epoch: (maps[epoch], epoch))
    assert torch.equal(weights(folder.path, "best")[name], scored[best])
    assert results(folder.path)["val_map"] == pytest.approx(maps[best])
    assert not torch.equal(torch.load(folder.last)["current_model_state"][name], scored[-1])


def test_resuming_with_the_ready_callbacks_is_exact(command, tmp_path, monkeypatch):
    settings = *TINY, "callbacks=[weight_averaging,top_k,early_stopping]", "trainer.max_epochs=5"
    command("train", *settings, "hydra.run.dir=whole")
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        signal_at(patch, "on_train_batch_start", 8, signal.SIGTERM)
        command("train", *settings, "hydra.run.dir=broken")
    command("train", "resume=broken")
    assert_same_weights(tmp_path / "whole", tmp_path / "broken")
    whole, broken = (sorted(tmp_path.glob(f"{n}/checkpoints/top_k/*")) for n in ("whole", "broken"))
    assert [each.name for each in whole] == [each.name for each in broken] and len(whole) == 3
    assert f"map{results(tmp_path / 'whole')['val_map']:.3f}" in str(whole)
    assert Detector.load(whole[0]).image_size == 32


def test_early_stopping(command, tmp_path):
    stop = "callbacks=early_stopping", "callbacks.early_stopping.patience=2"
    frozen = "optimizer.lr=0", "model.batch_norm=false", "trainer.max_epochs=50"
    command("train", *TINY, *stop, *frozen, "hydra.run.dir=run")
    assert RunFolder(tmp_path / "run").read_metrics()[-1]["epoch"] == "2"


def test_cocos_ap_can_choose_the_checkpoint(command, tmp_path):
    command("train", *LEARNING, "metric.protocol=coco", "hydra.run.dir=run")
    trained, rows = results(tmp_path / "run"), RunFolder(tmp_path / "run").read_metrics()
    assert trained["coco"]["ap50"] > 0.3 > trained["map"] > 0.05  # it has learnt to detect
    assert trained["val_map"] == pytest.approx(max(float(row.get("val/map", 0)) for row in rows))
    assert float(rows[-1]["val/ap50"]) > float(rows[-1]["val/map"])
    settings = "data.test_images=64", "metric.protocol=coco", "hydra.run.dir=out"
    command("evaluate", "checkpoint=run", *settings)
    assert results(tmp_path / "out")["coco"] == pytest.approx(trained["coco"])


def test_tensorboard_and_any_other_logger(command, tmp_path):
    other = "+trainer.logger={_target_:lightning.pytorch.loggers.CSVLogger,name:other}"
    command("train", *TINY, "logger=tensorboard", other, "hydra.run.dir=run")
    (events,) = (tmp_path / "run/tensorboard").glob("events.*")
    assert b"val/ap/triangle" in events.read_bytes()
    best = str(results(tmp_path / "run")["val_map"])
    assert best in (tmp_path / "run/other/version_0/metrics.csv").read_text()
    assert best in (tmp_path / "run/metrics.csv").read_text()


class Broken(Logger):
    name = version = "broken"

    def log_metrics(self, *_, **__):
        raise ConnectionError("the server is gone")

    log_hyperparams = save = finalize = log_metrics


def test_a_failing_logger_costs_nothing(command, tmp_path, capsys):
    command("train", *TINY, "hydra.run.dir=plain")
    command("train", *TINY, f"+trainer.logger={{_target_:{__name__}.Broken}}", "hydra.run.dir=run")
    assert capsys.readouterr().err.count("the server is gone") == 1
    assert_same_weights(tmp_path / "plain", tmp_path / "run")


def test_sigterm_to_wandbs_process_too_still_saves(command, tmp_path, monkeypatch):
    monkeypatch.delenv("WANDB_SERVICE", raising=False)  # or it would share that of other tests
    settings = *TINY, "logger=wandb", "data.val_images=600", "trainer.max_epochs=30"
    folder, process = RunFolder(tmp_path / "run"), start(*settings, "hydra.run.dir=run")
    wait_for(folder.metrics.exists, process)
    (service,) = (each for each in psutil.Process(process.pid).children() if "wandb" in each.name())
    service.terminate()
    process.terminate()
    _, err = finish(process, 143)
    assert "Traceback" not in err and "resume=" in err
    assert torch.load(folder.last)["global_step"] >= int(folder.read_metrics()[-1]["step"])


def test_a_long_run_prints_few_lines_and_logs_few_images(command, tmp_path, capsys):
    settings = "logger=wandb", "logger.images=2", "data.train_images=8", "trainer.max_epochs=100"
    command("train", *TINY, *settings, "hydra.run.dir=run")
    lines = re.findall(r"^epoch .*", capsys.readouterr().out, re.MULTILINE)
    assert len(lines) == 21 and lines[-1].startswith("epoch 100/100")
    assert re.search(r"best 0\.\d+ \(epoch \d+\) .* \d\d:\d\d left", lines[5])
    assert len(list((tmp_path / "run/wandb").rglob("*.jpg"))) == 2 * 10


def test_an_epoch_without_validation_shows_no_score(command, capsys):
    command("train", *TINY, "trainer.max_epochs=4", "trainer.check_val_every_n_epoch=2")
    lines = re.findall(r"^epoch .*", capsys.readouterr().out, re.MULTILINE)
    assert ["val mAP" in line for line in lines] == [False, True, False, True]


def test_debug_overfit_learns_one_batch(command, tmp_path):
    settings = [each for each in TINY if "max_epochs" not in each]
    command("train", *settings, "debug=overfit", "hydra.run.dir=run")
    scored = results(tmp_path / "run")
    assert (scored["split"], scored["images"], scored["val_map"]) == ("train", 8, None)
    assert scored["map"] > 0.85


def test_debug_summary_and_profile(command, capfd, reports):
    command("train", *TINY, "debug=summary")
    assert re.search(r"trunk\.1\.conv +Conv2d +16 × 16 × 16 +1,152", capfd.readouterr().out)
    command("train", *TINY, "debug=profile")
    shares = dict(re.findall(r"  ([a-z ]+?) +[\d.]+ s +(\d+)%", reports.getvalue()))
    assert sum(map(int, shares.values())) == pytest.approx(100, abs=4)
    assert all(int(shares[part]) for part in ("waiting for data", "backward pass", "validation"))


def test_a_run_near_zero_says_what_it_can_see(command, tmp_path, capsys):
    command("train", *TINY, "optimizer.lr=0", "data.train_images=1", "hydra.run.dir=run")
    out = capsys.readouterr().out
    for cause in "only 2 optimizer steps", "loss hardly fell", "have no training boxes":
        assert cause in out
    assert len(results(tmp_path / "run")["diagnosis"]) == 4
