"""The checkpoint file: plain data and tensors, enough by itself to rebuild a detector."""

import pickle
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from yolo_lightning.errors import UserError
from yolo_lightning.files import replacing
from yolo_lightning.models.architecture import CLASSIFIER, Architecture
from yolo_lightning.models.darknet_weights import load_darknet
from yolo_lightning.models.network import Yolo

FORMAT_VERSION = 1
_PREFIX = "network."  # the network's place in the LightningModule


def header(network: Yolo) -> dict[str, Any]:
    """What every checkpoint and export holds beside its weights."""
    return {
        "format_version": FORMAT_VERSION,
        "architecture": network.architecture.model_dump(mode="json"),
    }


def snapshot(network: Yolo) -> dict[str, Any]:
    """A checkpoint of the weights as they are now, without the state of training."""
    weights = network.state_dict(prefix=_PREFIX)
    return header(network) | {
        "state_dict": {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}
    }


def write_checkpoint(path: Path, checkpoint: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        torch.save(checkpoint, file)


def read_checkpoint(path: Path, lazy: bool = True) -> dict[str, Any]:
    """Open a checkpoint without running any code from it. `lazy` reads tensors when used."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such checkpoint file.")
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=lazy)
    except PermissionError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    except (RuntimeError, OSError, EOFError, ValueError, pickle.UnpicklingError) as error:
        raise UserError(f"{path}: the file is cut short, damaged or not a checkpoint.") from error
    check_version(checkpoint, path)
    return checkpoint


def check_version(content: Any, path: Path) -> None:
    version = content.get("format_version") if isinstance(content, dict) else None
    if not isinstance(version, int):
        raise UserError(f"{path}: this is not a yolo_lightning checkpoint or export.")
    if version > FORMAT_VERSION:
        raise UserError(
            f"{path}: the file has format {version}, and this release reads up to "
            f"{FORMAT_VERSION}. Upgrade yolo_lightning to open it."
        )


def weights_of(checkpoint: Mapping[str, Any]) -> dict[str, Tensor]:
    return {name.removeprefix(_PREFIX): value for name, value in checkpoint["state_dict"].items()}


def load_network(path: Path, trunk_will_do: bool = False) -> Yolo:
    """From a checkpoint, or from one of Darknet's `.weights` files."""
    if path.suffix.lower() == ".weights":
        network, detects = load_darknet(path)
    else:
        network = _load_checkpoint(path)
        detects = network.architecture.head != CLASSIFIER
    if not detects and not trunk_will_do:
        raise UserError(f"{path} is a trunk and detects nothing. Train from it with init_from=.")
    return network


def _load_checkpoint(path: Path) -> Yolo:
    checkpoint = read_checkpoint(path)
    try:
        network = Yolo(Architecture(**checkpoint["architecture"]))
        network.load_state_dict(weights_of(checkpoint))
    except (KeyError, ValidationError, RuntimeError) as error:
        raise UserError(f"{path}: the checkpoint's contents do not agree: {error}") from error
    return network.eval()
