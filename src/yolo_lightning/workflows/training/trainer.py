"""Lightning's Trainer from the `trainer` and `callbacks` settings: each is honoured or refused."""

import inspect
import logging
import traceback
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any

import torch
from lightning import Callback, Trainer
from lightning.fabric.utilities.exceptions import MisconfigurationException
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.callbacks import ModelCheckpoint, ProgressBar
from lightning.pytorch.plugins.environments import (
    LightningEnvironment,
    SLURMEnvironment,
    TorchElasticEnvironment,
)
from lightning.pytorch.strategies import DDPStrategy
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveFloat, PositiveInt

from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.hardware import best_device, best_dtype
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.callbacks import (
    AtomicCheckpointIO,
    Checkpoints,
    Progress,
    StopOnDivergence,
)

_PRECISIONS = {torch.bfloat16: "bf16-mixed", torch.float16: "16-mixed", torch.float32: "32-true"}
_STRATEGIES = "auto", "ddp", "ddp_find_unused_parameters_true", "ddp_find_unused_parameters_false"
# The only value that an argument may have, and why.
_FIXED = {
    "barebones": (False, "a run always keeps its checkpoints and metrics.csv"),
    "enable_checkpointing": (True, "a run always keeps best.ckpt and last.ckpt"),
    "default_root_dir": (None, "hydra.run.dir chooses the run folder"),
    "limit_predict_batches": (None, "training predicts nothing; the command for that is predict"),
    "model_registry": (None, "checkpoints stay in the run folder"),
    "use_distributed_sampler": (False, "the data is divided among the processes already"),
}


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
    overfit_batches: NonNegativeFloat = 0
    enable_progress_bar: bool = True


def make_trainer(config: Config, folder: RunFolder, label: str, progress_bar: bool) -> Trainer:
    """It has no loggers yet, and its processes have not met."""
    given = _checked(
        {k: v for k, v in config["trainer"].items() if v is not None and k != "logger"}
    )
    callbacks = _callbacks(config, given.pop("callbacks", []), folder)
    own_bar = any(isinstance(each, ProgressBar) for each in callbacks)
    progress = Progress(label, given.pop("enable_progress_bar", progress_bar) and not own_bar)

    accelerator = given.get("accelerator", "auto")
    device = torch.device(accelerator) if accelerator in ("cpu", "mps") else best_device()
    chosen: dict[str, Any] = {
        "precision": _PRECISIONS[best_dtype(device)],
        "benchmark": not given.get("deterministic"),
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "enable_autolog_hparams": False,  # the loggers get the whole config
    }
    if given.get("sync_batchnorm") and device.type != "cuda":
        raise UserError("trainer.sync_batchnorm: torch synchronises batch norms on GPUs only.")
    launcher = Launcher.detect()
    if launcher and launcher.world_size > 1:
        chosen["strategy"] = DDPStrategy(gradient_as_bucket_view=True)
        chosen["sync_batchnorm"] = device.type == "cuda"
        if given.get("devices") == 1 and given.get("num_nodes") == 1:
            given |= {"devices": launcher.world_size // launcher.nodes, "num_nodes": launcher.nodes}
    ours: dict[str, Any] = {
        "callbacks": [StopOnDivergence(), *callbacks, progress, Checkpoints(folder.path)],
        "plugins": [AtomicCheckpointIO(), _environment(launcher), *listed(given.get("plugins"))],
        "logger": False,
        "default_root_dir": folder.path,
        "enable_progress_bar": own_bar,
        "use_distributed_sampler": False,
    }
    try:
        return Trainer(**chosen | given | ours)
    except (MisconfigurationException, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"trainer: {' '.join(str(error).split())}") from error


def listed(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]


@contextmanager
def quiet_lightning() -> Iterator[None]:
    """Its notices are about choices made here on purpose. Reports that were asked for stay."""
    levels = dict.fromkeys(("pytorch", "fabric"), logging.WARNING)
    levels |= dict.fromkeys(("pytorch.profilers", "pytorch.callbacks"), logging.INFO)
    loggers = {logging.getLogger(f"lightning.{name}"): level for name, level in levels.items()}
    before = {logger: logger.level for logger in loggers}
    for logger, level in loggers.items():
        logger.setLevel(level)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", category=PossibleUserWarning)
            warnings.filterwarnings("ignore", ".*LeafSpec.*")  # Lightning's use of torch
            warnings.filterwarnings("ignore", "Checkpoint directory .* is not empty")  # on resuming
            yield
    finally:
        for logger, level in before.items():
            logger.setLevel(level)


@contextmanager
def keeping_torch_flags() -> Iterator[None]:
    """A Trainer sets them for the whole process, which may go on to other work."""
    deterministic, benchmark = (
        torch.are_deterministic_algorithms_enabled(),
        torch.backends.cudnn.benchmark,
    )
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    try:
        yield
    finally:
        if deterministic != torch.are_deterministic_algorithms_enabled():  # setting it is slow
            torch.use_deterministic_algorithms(deterministic, warn_only=warn_only)
        torch.backends.cudnn.benchmark = benchmark


@contextmanager
def refusals_in_one_line() -> Iterator[None]:
    """Lightning finds some settings wrong only once it has the data."""
    try:
        yield
    except (MisconfigurationException, ValueError) as error:
        *_, (frame, _) = traceback.walk_tb(error.__traceback__)
        if not frame.f_globals["__name__"].startswith("lightning."):
            raise
        raise UserError(f"trainer: {' '.join(str(error).split())}") from error


def _checked(given: Config) -> Config:
    for key in given.keys() - inspect.signature(Trainer).parameters.keys():
        raise UserError(f"trainer.{key} is not an argument of Lightning's Trainer.")
    for key, (only, reason) in _FIXED.items():
        if given.pop(key, only) != only:
            raise UserError(f"trainer.{key} cannot be set: {reason}.")
    for key in ("max_epochs", "check_val_every_n_epoch"):
        if given.get(key) == "auto":
            given[key] = 1  # until the data is known
    with naming_settings("trainer"):
        _Limits.model_validate(given)
    lengths = given.get("max_epochs", -1), given.get("max_steps", -1)
    if 0 in lengths or (lengths == (-1, -1) and "max_time" not in given):
        raise UserError("trainer.max_epochs or trainer.max_steps must be 1 or more, and neither 0.")
    given = {
        key: build({f"trainer.{key}": value}, f"trainer.{key}") for key, value in given.items()
    }
    strategy = given.get("strategy", "auto")
    if strategy == "auto":
        given.pop("strategy", None)
    elif strategy not in _STRATEGIES and getattr(strategy, "_start_method", None) != "popen":
        raise UserError(
            "trainer.strategy: the command starts its own processes, each with the whole network, "
            f"so it takes {', '.join(_STRATEGIES)} or a DDPStrategy."
        )
    return given


def _callbacks(config: Config, more: Any, folder: RunFolder) -> list[Callback]:
    named = {f"callbacks.{name}": each for name, each in config["callbacks"].items() if each}
    for key, each in named.items():
        if not isinstance(each, dict) or "_target_" not in each:
            raise UserError(f"{key} should be a callback, such as {{_target_: my.module.Class}}.")
    built = [(key, build(named, key)) for key in named]
    built += [("trainer.callbacks", each) for each in listed(more)]
    for key, callback in built:
        if not isinstance(callback, Callback):
            raise UserError(f"{key}: {type(callback).__name__} is not a Lightning Callback.")
        if isinstance(callback, ModelCheckpoint):
            place = Path(callback.dirpath or folder.last.parent / key.rpartition(".")[2])
            if place.resolve() == folder.last.parent.resolve():
                raise UserError(f"{key}.dirpath: that folder is for best.ckpt and last.ckpt.")
            callback.dirpath = str(place)
    return [callback for _, callback in built]


def _environment(launcher: Launcher | None) -> Any:
    if launcher is None:
        return LightningEnvironment()
    if launcher.name == "slurm":
        return SLURMEnvironment(auto_requeue=False)
    return TorchElasticEnvironment()
