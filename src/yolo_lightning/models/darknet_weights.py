"""The `.weights` files that the paper's author released.

They hold a short header and then little-endian floats, with no shapes and no checksum. So the
byte count is the only thing that tells which network a file is for.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import ConvBlock, LocallyConnected
from yolo_lightning.models.network import Yolo

VOC_CLASSES = (
    *("aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow"),
    *("diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa"),
    *("train", "tvmonitor"),
)


class Release(NamedTuple):
    trunk: str
    head: str | None  # None: the trunk alone
    batch_norm: bool  # came in 2016, together with inputs in 0 to 1 instead of -1 to 1
    boxes_per_cell: int = 2
    classifier: int = 0  # floats after the trunk that a detector has no use for

    def architecture(self) -> Architecture:
        return Architecture(
            trunk={"name": "darknet", "layers": self.trunk},
            head={"name": "connected", "layers": self.head or [[], []]},
            classes=VOC_CLASSES,
            image_size=448 if self.head else 64,
            boxes_per_cell=self.boxes_per_cell,
            batch_norm=self.batch_norm,
            mean=(0.0,) * 3 if self.batch_norm else None,
            std=(1.0,) * 3 if self.batch_norm else None,
        )


# By the number of floats in the file.
RELEASES = {
    271_703_550: ("yolo (2015)", Release("yolo", "yolo", False)),
    93_970_430: ("yolo-small (2015)", Release("yolo", "yolo-small", False)),
    45_089_374: ("yolo-tiny (2015)", Release("fast_yolo", "fast_yolo", False)),
    197_328_243: ("yolov1", Release("yolo", "yolov1", True, boxes_per_cell=3)),
    27_099_950: ("yolov1-tiny", Release("fast_yolo", "yolov1-tiny", True)),
    22_430_400: ("extraction.conv", Release("yolo", None, True)),
    22_403_136: ("extraction.conv (2015)", Release("yolo", None, False)),
    23_455_400: ("extraction", Release("yolo", None, True, classifier=1025 * 1000)),
}


def load_darknet(path: Path) -> tuple[Yolo, bool]:
    """The network, and whether the file held its head too."""
    if not path.is_file():
        raise UserError(f"{path}: there is no such file.")
    size = path.stat().st_size
    major, minor = np.fromfile(path, "<i4", 2).tolist() if size >= 8 else (0, 0)
    # A count of images seen follows three version numbers, and grew to 64 bits in version 0.2.
    header = 20 if 10 * major + minor >= 2 and max(major, minor) < 1000 else 16
    nearest = min(RELEASES, key=lambda floats: abs(header + 4 * floats - size))
    name, release = RELEASES[nearest]
    if size != header + 4 * nearest:
        raise UserError(
            f"{path} has {size:,} bytes, which fits none of the author's networks. "
            f"The nearest, {name}, needs {header + 4 * nearest:,}."
        )

    network = Yolo(release.architecture()).eval()
    values = torch.from_numpy(np.fromfile(path, "<f4", offset=header))
    tensors = list(
        _in_file_order(network if release.head else network.trunk, max(major, minor) > 1000)
    )
    pieces = values.split([*(tensor.numel() for tensor in tensors), release.classifier])
    with torch.no_grad():
        for tensor, piece in zip(tensors, pieces, strict=False):
            tensor.copy_(piece.view(tensor.shape))
        if release.head:
            order = _cells_from_blocks(network.architecture)
            for tensor in network.head.output.parameters():
                tensor.copy_(tensor[order])
    return network, release.head is not None


def _in_file_order(network: nn.Module, transposed: bool) -> Iterator[Tensor]:
    """`transposed` is for the files of 2015, whose FC matrices are (inputs, outputs)."""
    for layer in network.modules():
        if isinstance(layer, ConvBlock) and isinstance(norm := layer.norm, nn.BatchNorm2d):
            assert norm.running_mean is not None and norm.running_var is not None
            yield from (norm.bias, norm.weight, norm.running_mean, norm.running_var)
            yield layer.conv.weight
        elif isinstance(layer, ConvBlock) and layer.conv.bias is not None:
            yield from (layer.conv.bias, layer.conv.weight)
        elif isinstance(layer, LocallyConnected):
            yield from (layer.bias, layer.weight)
        elif isinstance(layer, nn.Linear):
            yield from (layer.bias, layer.weight.T if transposed else layer.weight)


def _cells_from_blocks(architecture: Architecture) -> Tensor:
    """For each of our outputs, its place in Darknet's: all classes, all confidences, all boxes."""
    cells, b = architecture.grid_size**2, architecture.boxes_per_cell
    blocks = [cells * len(architecture.classes), cells * b, cells * b * 4]
    classes, confidences, boxes = torch.arange(sum(blocks)).split(blocks)
    per_box = torch.cat([boxes.view(cells, b, 4), confidences.view(cells, b, 1)], dim=2)
    return torch.cat([per_box.flatten(1), classes.view(cells, -1)], dim=1).flatten()
