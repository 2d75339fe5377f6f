"""Keeping a logger's failure from costing a run."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.loggers import Logger

_METHODS = "log_hyperparams", "log_graph", "save", "finalize", "after_save_checkpoint"


class Guard:
    """Within `with guard():`, an error is reported the first time, and the work goes on."""

    def __init__(self, name: str) -> None:
        self.name, self.failed = name, False

    @contextmanager
    def __call__(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if not self.failed:
                print(f"Warning: {self.name} failed, and the run goes on: {error}", file=sys.stderr)
            self.failed = True


def attach(logger: Logger, trainer: Trainer, guard: Guard | None = None) -> None:
    """Add a logger that cannot raise, and whose steps are the optimizer steps that are done.

    Its methods are replaced, not the object, so that callbacks still know it by its class.
    """
    guard = guard or Guard(type(logger).__name__)
    log_metrics: Callable[..., None] = logger.log_metrics

    def at_global_step(metrics: Any, step: int | None = None) -> None:
        log_metrics(metrics, trainer.global_step)

    for name, method in (
        *((n, getattr(logger, n)) for n in _METHODS),
        ("log_metrics", at_global_step),
    ):
        setattr(logger, name, guard()(method))
    trainer.loggers = [logger, *trainer.loggers]
