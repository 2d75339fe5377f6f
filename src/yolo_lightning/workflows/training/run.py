"""One training from its config to its results, as each of its processes runs it."""

import shutil
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer

from yolo_lightning.errors import DivergedError
from yolo_lightning.reporting.curves import plot_learning_curves
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import write_json
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.callbacks import Checkpoints
from yolo_lightning.training.loggers.guard import Guard
from yolo_lightning.workflows.training import remarks
from yolo_lightning.workflows.training.final_score import final_score
from yolo_lightning.workflows.training.inputs import Inputs
from yolo_lightning.workflows.training.loggers import logging_to, make_loggers
from yolo_lightning.workflows.training.saved_run import SavedRun
from yolo_lightning.workflows.training.trainer import (
    keeping_torch_flags,
    make_trainer,
    quiet_lightning,
    refusals_in_one_line,
)


@quiet_lightning()
@keeping_torch_flags()
def train(config: Config, folder: RunFolder, label: str = "", progress_bar: bool = True) -> None:
    """Train, score, and write `results.json`, going on from `last.ckpt` if there is one.

    Only rank 0 writes. `label` tells apart jobs that share a terminal.
    """

    def say(*lines: str) -> None:
        for line in lines if trainer.is_global_zero else ():
            print(label + line, flush=True)

    trainer = make_trainer(config, folder, label, progress_bar)
    inputs, loggers = Inputs(config, folder, trainer, say), make_loggers(config, folder)
    finished = _is_finished(config, folder)
    if finished and not folder.last.exists():
        return  # there is no record to check the data against
    saved = SavedRun.read(folder)
    # Before the processes meet: from then on, one that waits 30 minutes for another gives up.
    data = inputs.data(saved)
    if finished and folder.best.exists():
        return
    module = inputs.module(data, saved)
    inputs.complete_trainer(trainer, data, module)

    trainer.strategy.setup_environment()
    # Under torchrun or srun, every process has made up a folder name of its own.
    folder = RunFolder(Path(trainer.strategy.broadcast(str(folder.path))))
    loaders = inputs.loaders(data, module, folder)
    config["invocation"]["data_id"] = loaders.record.id
    say(*remarks.introduction(data, module, trainer, inputs.from_scratch))
    say(f"Run folder: {folder.path}")
    if saved:
        saved.require_within(trainer.max_epochs)
        say(f"Resuming at step {saved.step}")
    if trainer.is_global_zero:
        folder.write_config(config)
        folder.results.unlink(missing_ok=True)  # of a shorter run that now goes on

    checkpoints = next(
        each for each in trainer.checkpoint_callbacks if isinstance(each, Checkpoints)
    )
    facts = {
        "data_id": loaders.record.id,
        "parameters": remarks.count_parameters(module),
        "max_epochs": config["trainer"]["max_epochs"],
    }
    with logging_to(loggers, trainer, config, folder, saved.step if saved else 0) as results:
        try:
            with refusals_in_one_line():
                trainer.fit(module, loaders, ckpt_path=folder.last if saved else None)
            checkpoints.validate_final_weights(trainer, loaders)
        except DivergedError as error:
            best = checkpoints.best and checkpoints.best[module.monitor]
            results |= {"status": "diverged", "message": str(error), module.monitor: None}
            results |= {f"val_{module.monitor}": best, **facts}
            _conclude(results, checkpoints.seconds, trainer, module, folder)
            raise
        finally:
            trainer.fit_loop.teardown()  # ends the workers even after an error in validation

        seconds, steps = checkpoints.seconds, trainer.global_step
        score = final_score(trainer, module, loaders, inputs.network(folder.best), folder.best)
        inputs.choose("metric.nms_iou", lambda: score["nms_iou"])
        if trainer.is_global_zero:
            folder.write_config(config)
        results |= {"status": "finished", **score, **facts}
        debugging = config["invocation"]["choices"].get("debug")
        if score.get("map", 1) < remarks.NEAR_ZERO and not debugging:
            results["diagnosis"] = remarks.diagnose(data, module, steps, folder)
        _conclude(results, seconds, trainer, module, folder)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _is_finished(config: Config, folder: RunFolder) -> bool:
    results = folder.read_results()
    wanted = "finished", config["trainer"]["max_epochs"]
    return (results.get("status"), results.get("max_epochs")) == wanted


def _conclude(
    results: dict[str, Any], seconds: float, trainer: Trainer, module: BaseModule, folder: RunFolder
) -> None:
    results["train_seconds"] = round(seconds, 1)
    if trainer.is_global_zero:
        with Guard("drawing the learning curves")():
            plot_learning_curves(folder, module.monitor, module.monitor_title)
        write_json(folder.results, results)  # last: it marks the run as ended
    trainer.strategy.barrier()
    if trainer.local_rank == 0:
        shutil.rmtree(folder.scratch, ignore_errors=True)
