"""Every argument of Lightning's Trainer takes effect, or is refused in one line."""

import inspect

import pytest
import torch
from helpers import TINY, results
from lightning import Callback, Trainer
from lightning.pytorch.plugins import TorchSyncBatchNorm

from yolo_lightning.system.run_folder import RunFolder


class Watcher(Callback):
    """What it saw of the last run."""

    def setup(self, trainer, module, stage):
        if stage == "fit":
            Watcher.last, self.trainer, self.seen = self, trainer, {}
            self.validations, self.loaders = [], set()

    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        self.loaders.add(trainer.train_dataloader)
        self.seen |= {
            "anomaly": torch.is_anomaly_enabled(),
            "deterministic": torch.are_deterministic_algorithms_enabled(),
            "benchmark": torch.backends.cudnn.benchmark,
            "batch": len(batch),
            "precision": trainer.precision,
            "loggers": [type(each).__name__ for each in trainer.loggers],
        }

    def on_before_zero_grad(self, trainer, module, optimizer):
        if gradients := [
            each.grad.flatten() for each in module.parameters() if each.grad is not None
        ]:
            self.gradient = torch.cat(gradients)

    def on_validation_batch_start(self, trainer, module, batch, batch_idx):
        self.validations.append(trainer.global_step)


class Stopper(Callback):
    def on_train_batch_end(self, trainer, *_):
        trainer.should_stop = True


def steps(count):
    return lambda run: run.trainer.global_step == count


STOP = f"callbacks.stop={{_target_:{__name__}.Stopper}}"
# Its value and any other settings; then what shows that it took effect, or the reason for refusing.
ARGUMENTS = {
    "accelerator": ("cpu", lambda run: run.config["trainer"]["accelerator"] == "cpu"),
    "strategy": ("fsdp", "starts its own processes"),
    "devices": ("0", "trainer.devices should be"),  # tests/cli/test_devices.py has those that work
    "num_nodes": ("2", "needs torchrun, srun"),
    "precision": ("bf16-mixed", lambda run: run.seen["precision"] == "bf16-mixed"),
    "logger": (
        "{_target_:lightning.pytorch.loggers.CSVLogger}",
        lambda run: "CSVLogger" in run.seen["loggers"],
    ),
    "callbacks": (f"[{{_target_:{__name__}.Stopper}}]", steps(1)),
    "fast_dev_run": ("true", steps(1)),
    "max_epochs": ("3", steps(12)),
    "min_epochs": (f"1 {STOP}", steps(4)),
    "max_steps": ("3", steps(3)),
    "min_steps": (f"6 {STOP}", steps(6)),
    "max_time": ("{microseconds:1}", lambda run: run.trainer.global_step <= 1),
    "limit_train_batches": ("3", steps(6)),
    "limit_val_batches": ("1 data.val_images=20", lambda run: run.validations == [4, 8]),
    "limit_test_batches": ("1", lambda run: run.results["images"] == 8),
    "limit_predict_batches": ("1", "the command for that is predict"),
    "overfit_batches": (
        "1",
        lambda run: (run.results["split"], run.results["images"]) == ("train", 8),
    ),
    "val_check_interval": ("2", lambda run: run.validations == [2, 4, 6, 8]),
    "check_val_every_n_epoch": ("2", lambda run: run.validations == [8]),
    "num_sanity_val_steps": ("1", lambda run: run.validations == [0, 4, 8]),
    "log_every_n_steps": ("1", lambda run: sum("lr" in row for row in run.rows) == 8),
    "enable_checkpointing": ("false", "always keeps best.ckpt"),
    "enable_progress_bar": (
        "false",
        lambda run: not any(getattr(each, "show_bar", 0) for each in run.trainer.callbacks),
    ),
    "enable_model_summary": ("true", lambda run: "Trainable params" in run.out),
    "accumulate_grad_batches": ("2", lambda run: run.seen["batch"] == 4 and steps(8)(run)),
    "gradient_clip_val": ("0.01", lambda run: run.gradient.norm() == pytest.approx(0.01, rel=1e-3)),
    "gradient_clip_algorithm": (
        "value trainer.gradient_clip_val=0.01",
        lambda run: run.gradient.max() == pytest.approx(0.01),
    ),
    "deterministic": ("true", lambda run: run.seen["deterministic"]),
    "benchmark": ("false", lambda run: not run.seen["benchmark"]),
    "inference_mode": ("false", lambda run: not run.trainer.test_loop.inference_mode),
    "use_distributed_sampler": ("true", "divided among the processes already"),
    "profiler": ("simple", lambda run: "run_training_batch" in run.out),
    "detect_anomaly": ("true", lambda run: run.seen["anomaly"]),
    "barebones": ("true", "always keeps its checkpoints"),
    "plugins": (
        "[{_target_:lightning.pytorch.plugins.TorchSyncBatchNorm}]",
        lambda run: isinstance(run.trainer._accelerator_connector._layer_sync, TorchSyncBatchNorm),
    ),
    "sync_batchnorm": ("true", "on GPUs only"),
    "reload_dataloaders_every_n_epochs": ("1", lambda run: len(run.loaders) == 2),
    "default_root_dir": ("elsewhere", "hydra.run.dir chooses"),
    "enable_autolog_hparams": (
        "true logger=tensorboard",
        lambda run: (
            "gradient_clip_val: 2.0" in (run.folder / "tensorboard/hparams.yaml").read_text()
            and run.trainer.enable_autolog_hparams
        ),
    ),
    "model_registry": ("mine", "stay in the run folder"),
}


@pytest.mark.parametrize("name", inspect.signature(Trainer).parameters)
def test_an_argument_takes_effect_or_is_refused(command, refusal, tmp_path, capfd, reports, name):
    (value, *others), outcome = ARGUMENTS[name][0].split(), ARGUMENTS[name][1]
    watch = f"callbacks.watcher={{_target_:{__name__}.Watcher}}"
    settings = *TINY, watch, f"++trainer.{name}={value}", *others, "hydra.run.dir=run"
    if isinstance(outcome, str):
        message = refusal("train", *settings)
        assert outcome in message and f"trainer.{name}" in message and "\n" not in message
        assert not (tmp_path / "run").exists()
        return
    command("train", *settings)
    run, folder = Watcher.last, RunFolder(tmp_path / "run")
    run.folder, run.config, run.rows = folder.path, folder.read_config(), folder.read_metrics()
    run.results, run.out = results(folder.path), capfd.readouterr().out + reports.getvalue()
    assert outcome(run)
    assert not torch.are_deterministic_algorithms_enabled()


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("train", "+trainer.logger=false", "metrics.csv is always written"),
        ("train", "+callbacks.x=1", "callbacks.x should be a callback"),
        ("train", "callbacks.x={_target_:torch.nn.ReLU}", "ReLU is not a Lightning Callback"),
        ("train", "callbacks.x={_target_:no.such.Thing}", "callbacks.x: "),
        ("train", "callbacks=top_k callbacks.top_k.dirpath=run/checkpoints", "is for best.ckpt"),
        ("train", "+trainer.val_check_interval=99", "val_check_interval"),
        ("train", "module._target_=torch.nn.ReLU", "a subclass of YoloModule"),
        ("train", "+module.colour=red", "colour: Extra"),
        ("train", "+epochs=3", "There is no setting epochs"),
        ("pretrain", "data.root=. model.grid_size=3", "only the model's trunk"),
        ("evaluate", "checkpoint=x data.image_size=64", "evaluate does not use data.image_size"),
        ("evaluate", "detections=x precision=fp32", "precision does nothing without checkpoint="),
        ("export", "checkpoint=x trainer.max_epochs=1", "export does not use trainer.max_epochs"),
        ("check_data", "data.batch_size=2", "check_data does not use"),
        ("predict", "experiment=x", "There is no setting experiment"),
        ("predict", "+experiment=finetune checkpoint=x source=y", "There is no setting"),
    ],
)
def test_other_settings_are_not_ignored_either(refusal, name, arguments, message):
    said = refusal(name, *TINY * (name == "train"), *arguments.split(), "hydra.run.dir=run")
    assert message in said and "\n" not in said


@pytest.mark.parametrize(
    ("name", "listed", "left_out"),
    [
        (
            "train",
            ["model: convolutional, dense, fast_yolo", "debug: overfit", "max_epochs"],
            ["_base"],
        ),
        (
            "evaluate",
            ["data: custom", "split: auto"],
            ["model:", "experiment", "batch_size", "trainer"],
        ),
        ("predict", ["min_score"], ["Groups", "data:"]),
        ("pretrain", ["optimizer: adamw", "trunk:"], ["loss:", "experiment", "grid_size"]),
    ],
)
def test_help_lists_only_what_the_command_takes(command, capsys, name, listed, left_out):
    command(name, "--help")
    out = capsys.readouterr().out
    assert all(each in out for each in listed) and not any(each in out for each in left_out)
