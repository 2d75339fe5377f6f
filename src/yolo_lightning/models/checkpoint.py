"""The checkpoint file: plain data and tensors, enough by itself to rebuild a detector."""

import pickle
import zipfile
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import torch
from pydantic import ValidationError
from torch import Tensor

from yolo_lightning.errors import UntrustedCodeError, UserError
from yolo_lightning.models.architecture import CLASSIFIER, Architecture
from yolo_lightning.models.darknet_weights import load_darknet
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.parts import outside_parts
from yolo_lightning.models.provenance import Provenance
from yolo_lightning.system.files import replacing
from yolo_lightning.system.names import is_utf8

FORMAT_VERSION = 3
_PREFIX = "network."  # the network's place in the LightningModule
_UNREADABLE = (
    *(RuntimeError, OSError, EOFError, ValueError),
    *(pickle.UnpicklingError, zipfile.BadZipFile),
)


def header(network: Yolo) -> dict[str, Any]:
    """What every checkpoint and export holds beside its weights."""
    return {
        "format_version": FORMAT_VERSION,
        "architecture": network.architecture.model_dump(mode="json"),
        "provenance": network.provenance.model_dump(),
    }


def read_header(content: Any, path: Path) -> tuple[Architecture, Provenance]:
    """What `header` wrote, in this format or an earlier one."""
    check_version(content, path)
    try:
        architecture = dict(content["architecture"])
        if content["format_version"] > 1:
            return Architecture(**architecture), Provenance(**content["provenance"])
        some = "".join(architecture.pop("trained_on", ()))
        provenance = Provenance(trained_on=some, complete=False, precision="fp32")
        return Architecture(**architecture), provenance
    except (KeyError, TypeError, ValueError) as error:
        raise UserError(f"{path}: the file's contents do not agree: {error}") from error


def snapshot(network: Yolo) -> dict[str, Any]:
    """A checkpoint of the weights as they are now, without the state of training."""
    return header(network) | {"state_dict": copied(network.state_dict(prefix=_PREFIX))}


def copied(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {name: tensor.to("cpu", copy=True) for name, tensor in weights.items()}


def write_checkpoint(path: Path, checkpoint: Mapping[str, Any]) -> None:
    with replacing(path) as file:
        torch.save(checkpoint, file)


def read_checkpoint(path: Path, lazy: bool = True) -> dict[str, Any]:
    """Open a checkpoint without running any code from it. `lazy` reads tensors when used."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such checkpoint file.")
    mapped = lazy and is_utf8(path)  # torch maps no other paths
    try:
        with zipfile.ZipFile(path) as archive:  # torch writes checksums, and never reads them
            if damaged := archive.testzip():
                raise zipfile.BadZipFile(damaged)
        checkpoint = torch.load(path, map_location="cpu", weights_only=True, mmap=mapped)
    except PermissionError as error:
        raise UserError(f"{path}: {error.strerror}.") from error
    except _UNREADABLE as error:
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
    """The network's alone: a loss may have weights too."""
    state = checkpoint["state_dict"]
    return {name.removeprefix(_PREFIX): state[name] for name in state if name.startswith(_PREFIX)}


def load_network(
    path: Path, *, allow_trunk: bool = False, trust_code: bool | Collection[str] = False
) -> Yolo:
    """From a checkpoint, or from one of Darknet's `.weights` files.

    `trust_code` lets it import parts from outside this package: any, or only the ones listed.
    """
    if path.suffix.lower() == ".weights":
        network, detects = load_darknet(path)
    else:
        network = network_of(read_checkpoint(path), path, trust_code)
        detects = network.architecture.head != CLASSIFIER
    if not detects and not allow_trunk:
        raise UserError(f"{path} is a trunk and detects nothing. Train from it with init_from=.")
    return network


def network_of(
    checkpoint: Mapping[str, Any], path: Path, trust_code: bool | Collection[str] = False
) -> Yolo:
    architecture, provenance = read_header(checkpoint, path)
    if trust_code is not True and (names := outside_parts(architecture) - {*(trust_code or ())}):
        raise UntrustedCodeError(path, names)
    try:
        network = Yolo(architecture)
        network.load_state_dict(weights_of(checkpoint))
    except (KeyError, ValidationError, RuntimeError) as error:
        raise UserError(f"{path}: the checkpoint's contents do not agree: {error}") from error
    network.provenance = provenance
    return network.eval()
