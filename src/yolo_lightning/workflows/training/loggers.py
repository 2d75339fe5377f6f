"""A run's loggers: `metrics.csv`, the `logger` setting, and any in `trainer.logger`."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import Logger

from yolo_lightning.errors import UserError
from yolo_lightning.system.components import Config, build, locate, upgraded
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.loggers.dashboard import Dashboard
from yolo_lightning.training.loggers.guard import attach
from yolo_lightning.training.loggers.metrics_csv import MetricsCsv
from yolo_lightning.workflows.training.trainer import listed


def make_loggers(config: Config, folder: RunFolder) -> list[Logger | Dashboard]:
    given = [("logger", config["logger"])]
    given += [("trainer.logger", each) for each in listed(config["trainer"].get("logger"))]
    return [_logger(key, upgraded(settings), folder) for key, settings in given]


@contextmanager
def logging_to(
    loggers: list[Logger | Dashboard],
    trainer: Trainer,
    config: Config,
    folder: RunFolder,
    step: int,
) -> Iterator[dict[str, Any]]:
    """From `step` on. What is put in the yielded dict is the dashboard's summary."""
    trainer.loggers = []
    attach(MetricsCsv(folder.path, step), trainer)
    for logger in loggers:
        if isinstance(logger, Logger):
            attach(logger, trainer)
            logger.log_hyperparams(config)
    dashboards = (each for each in loggers if isinstance(each, Dashboard))
    with next(dashboards, Dashboard(mode="disabled")).attached(
        trainer, folder.path, config
    ) as summary:
        yield summary


def _logger(key: str, settings: Any, folder: RunFolder) -> Logger | Dashboard:
    if not isinstance(settings, dict) or "_target_" not in settings:
        raise UserError(
            f"{key} takes a Lightning logger, such as {{_target_: my.module.Class}}. "
            "metrics.csv is always written, and logger=csv leaves wandb out."
        )
    kind = locate(settings["_target_"], key)
    if "save_dir" in inspect.signature(kind).parameters and not settings.get("save_dir"):
        settings["save_dir"] = str(folder.path)
    logger = build({key: settings}, key)
    if not isinstance(logger, Logger) and not (isinstance(logger, Dashboard) and key == "logger"):
        raise UserError(f"{key}: {type(logger).__name__} is not a Lightning Logger.")
    return logger
