"""The optimizer's parameter groups, and the scheduler that follows a run's progress."""

import inspect
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import Timer
from torch import nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from yolo_lightning.errors import UserError
from yolo_lightning.training.muon import Muon


def make_optimizer(
    factory: Callable[..., Optimizer],
    weights: Iterable[tuple[nn.Parameter, float]],
    hidden: Collection[torch.Tensor],
    trainer: Trainer,
) -> Optimizer:
    """Each weight comes with its share of the learning rate. Biases and norms do not decay.

    `hidden` are the weights of the head's hidden layers, which Muon treats in its own way.
    """
    muon = getattr(factory, "func", factory) is Muon
    groups: dict[tuple[float, bool, bool], list[nn.Parameter]] = defaultdict(list)
    for weight, share in weights:
        groups[share, weight.ndim > 1, muon and weight in hidden].append(weight)
    optimizer = factory(
        [
            {"params": members}
            | ({} if decays else {"weight_decay": 0.0})
            | ({"hidden": True} if is_hidden else {})
            for (_, decays, is_hidden), members in groups.items()
        ],
        **_fused(factory, trainer),
    )
    if isinstance(optimizer, Muon) and trainer.precision == "bf16-mixed":
        optimizer.dtype = torch.bfloat16
    for group, (share, *_) in zip(optimizer.param_groups, groups, strict=True):
        group["lr"] *= share
    optimizer.register_load_state_dict_pre_hook(_keep_kernels)
    optimizer.register_load_state_dict_post_hook(_match_layouts)
    return optimizer


def _fused(factory: Callable[..., Optimizer], trainer: Trainer) -> dict[str, bool]:
    """The single-kernel form, if the optimizer has one and the user has not chosen."""
    option = inspect.signature(factory).parameters.get("fused")
    # Lightning hands a fused optimizer fp16's gradients still scaled, which spoils clipping.
    suits = trainer.precision != "16-mixed" and trainer.strategy.root_device.type in ("cpu", "cuda")
    return {"fused": True} if suits and option is not None and option.default is None else {}


def _keep_kernels(optimizer: Optimizer, state: dict[str, Any]) -> None:
    """Whether to fuse depends on this device and precision, not on those that saved the state."""
    for own, saved in zip(optimizer.param_groups, state["param_groups"], strict=False):
        if "fused" in own:
            saved["fused"] = own["fused"]


def _match_layouts(optimizer: Optimizer) -> None:
    """Fused kernels walk a weight and its state in step, but devices differ in memory layout."""
    for weight, state in optimizer.state.items():
        for name, value in state.items():
            if getattr(value, "ndim", 0) == 4 and value.stride() != weight.stride():
                state[name] = torch.empty_like(weight).copy_(value)


class ProgressScheduler(LRScheduler):
    """The rate is `schedule(share of the run that is done)` times the full rate.

    So there is no state to save, and a run that is made longer stretches its schedule.
    """

    def __init__(
        self, optimizer: Optimizer, schedule: Callable[[float], float], trainer: Trainer
    ) -> None:
        self.schedule, self.trainer = schedule, trainer
        self.first_step = 0.0  # in seconds. On a GPU it can outlast the whole warm-up
        super().__init__(optimizer)

    def get_lr(self) -> list[Any]:
        trainer = self.trainer
        if trainer.global_step == 1:
            self.first_step = max((each.time_elapsed() for each in _timers(trainer)), default=0)
        share = share_done(trainer, self.first_step) if trainer.global_step else 0.0
        if _timers(trainer):
            share = trainer.strategy.broadcast(share)  # each process has its own clock
        factor = self.schedule(share)
        return [rate * factor for rate in self.base_lrs]

    def refresh(self) -> None:
        """After resuming, when the optimizer has the rate of the run as it was planned before."""
        for group, rate in zip(self.optimizer.param_groups, self.get_lr(), strict=True):
            group["lr"] = rate

    def state_dict(self) -> dict[str, Any]:
        return {}


def share_done(trainer: Trainer, uncounted_seconds: float = 0) -> float:
    """Of the run's steps, or of its `max_time` if that is further on."""
    steps = trainer.estimated_stepping_batches
    shares = [trainer.global_step / steps] if 0 < steps < math.inf else []
    for timer in _timers(trainer):
        used, left = timer.time_elapsed() - uncounted_seconds, timer.time_remaining() or 0
        shares.append(used / (used + left) if left > 0 else 1.0)
    if not shares:
        raise UserError("The schedule needs the run's length: set max_steps or max_time.")
    return min(max(shares), 1.0)


def _timers(trainer: Trainer) -> list[Timer]:
    timers = (each for each in trainer.callbacks if isinstance(each, Timer))  # type: ignore[attr-defined]
    return [timer for timer in timers if timer.time_remaining() is not None]
