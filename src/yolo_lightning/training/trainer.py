"""Lightning's Trainer, set up for the hardware and for the way the processes were started."""

import inspect
import logging
import warnings
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any

import torch
from lightning import Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch.optim import Optimizer

from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.system.hardware import best_device, best_dtype
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.training.checkpoints import AtomicCheckpointIO

_PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}


class _Limits(BaseModel, strict=True):
    """Values that Lightning would accept, only to fail later or to train on nothing."""

    max_epochs: Annotated[int, Field(ge=-1)] = -1
    max_steps: Annotated[int, Field(ge=-1)] = -1
    accumulate_grad_batches: PositiveInt = 1
    check_val_every_n_epoch: PositiveInt = 1
    log_every_n_steps: PositiveInt = 1
    gradient_clip_val: NonNegativeFloat = 0
    limit_train_batches: PositiveFloat = 1
    limit_val_batches: NonNegativeFloat = 1
    limit_test_batches: PositiveFloat = 1


def make_trainer(settings: dict[str, Any]) -> Trainer:
    """A Trainer without our callbacks and loggers, whose processes can already talk."""
    _quiet_lightning()
    given = {key: value for key, value in settings.items() if value is not None}
    for key in given.keys() - inspect.signature(Trainer).parameters.keys():
        raise UserError(f"trainer.{key} is not an argument of Lightning's Trainer.")
    if given.get("max_epochs") == "auto":
        given["max_epochs"] = 1  # until the data is known
    with naming_settings("trainer"):
        _Limits.model_validate(given)
    lengths = given.get("max_epochs", -1), given.get("max_steps", -1)
    if 0 in lengths or lengths == (-1, -1):
        raise UserError("trainer.max_epochs or trainer.max_steps must be 1 or more, and neither 0.")

    accelerator = given.get("accelerator", "auto")
    device = torch.device(accelerator) if accelerator in ("cpu", "mps") else best_device()
    launcher = Launcher.detect()
    chosen: dict[str, Any] = {
        "precision": _PRECISIONS[best_dtype(device)],
        "benchmark": not given.get("deterministic"),
        "num_sanity_val_steps": 0,
    }
    if launcher and launcher.world_size > 1:
        chosen["strategy"] = DDPStrategy(gradient_as_bucket_view=True)
        chosen["sync_batchnorm"] = device.type == "cuda"  # torch has it for GPUs only
        if given.get("devices") == 1 and given.get("num_nodes") == 1:
            given |= {"devices": launcher.world_size // launcher.nodes, "num_nodes": launcher.nodes}
    ours: dict[str, Any] = {
        "plugins": [AtomicCheckpointIO(), _environment(launcher)],
        "logger": False,
        "enable_checkpointing": False,
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "enable_autolog_hparams": False,
        "use_distributed_sampler": False,  # it would score some images twice
    }
    try:
        trainer = Trainer(**chosen | given | ours)
        if launcher:
            trainer.strategy.setup_environment()
    except (MisconfigurationException, TypeError, ValueError) as error:
        raise UserError(f"trainer: {error}") from error
    return trainer


def fused(optimizer: Callable[..., Optimizer], trainer: Trainer) -> Callable[..., Optimizer]:
    """Use the optimizer's single-kernel form if it has one."""
    option = inspect.signature(optimizer).parameters.get("fused")
    # Lightning hands a fused optimizer fp16's gradients still scaled, which spoils clipping.
    if option is None or option.default is not None or trainer.precision == "16-mixed":
        return optimizer
    return partial(optimizer, fused=True)


def _environment(launcher: Launcher | None) -> Any:
    if launcher is None:
        return LightningEnvironment()
    if launcher.name == "slurm":
        return SLURMEnvironment(auto_requeue=False)
    return TorchElasticEnvironment()


def _quiet_lightning() -> None:
    """Its notices are about choices that are made here on purpose."""
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")  # Lightning's use of torch
