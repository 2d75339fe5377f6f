"""Which classes a stored config may name without `trust_code`."""

from typing import Any

from yolo_lightning.data import augment  # noqa: F401 - albumentations without its update check
from yolo_lightning.errors import UserError
from yolo_lightning.system.components import MOVED, locate

# Where components live, and the classes that make something one. A path must pass both tests:
# `torch.optim.os.system` begins well, and so do this package's commands.
_OURS = tuple(f"yolo_lightning.{each}." for each in ("data", "losses", "metrics", "training"))
_PLACES = (
    *(*_OURS, "yolo_lightning.YoloModule"),
    *("torch.nn.", "torch.optim.", "albumentations."),
    *(f"lightning.pytorch.{each}." for each in ("callbacks", "loggers", "plugins")),
    *("lightning.pytorch.profilers.", "lightning.pytorch.strategies."),
)
_KINDS = (
    *("torch.nn.Module", "torch.optim.Optimizer", "lightning.Callback"),
    *("lightning.pytorch.loggers.Logger", "lightning.pytorch.profilers.Profiler"),
    *("lightning.pytorch.strategies.DDPStrategy", "lightning.pytorch.plugins.Precision"),
    "lightning.pytorch.plugins.LayerSync",
    *("albumentations.BasicTransform", "albumentations.BaseCompose"),
)


def outside_code(config: Any) -> set[str]:
    """What a config would import beyond this package and its libraries' own components."""
    if isinstance(config, list | tuple | set):
        return {name for each in config for name in outside_code(each)}
    if not isinstance(config, dict):
        return set()
    parts = (config.get(kind) for kind in ("trunk", "head"))
    names = {str(part.get("name")) for part in parts if isinstance(part, dict)}
    names = {name for name in names if "." in name}
    if "_target_" in config:
        target = str(config["_target_"])
        # A component that opens a checkpoint must not be told to trust it, either.
        if not _is_component(MOVED.get(target) or target) or config.get("trust_code"):
            names.add(target)
    return names | outside_code(list(config.values()))


def _is_component(path: str) -> bool:
    if not path.startswith(_PLACES) or "__" in path:
        return False
    try:
        found = locate(path)
    except UserError:
        return False
    if not isinstance(found, type):
        return False
    ours = found.__module__.startswith(_OURS)
    return ours or issubclass(found, tuple(map(locate, _KINDS)))
