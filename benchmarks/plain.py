"""Baselines: what a straightforward script does, in fp32 and PyTorch's default layout.

They run in processes of their own, so that they pay for starting as the commands do.
"""

import sys
import time
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import nn

from yolo_lightning.losses.paper import PaperLoss
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.layers import LEAK, ConvBlock
from yolo_lightning.models.network import Yolo


def network(checkpoint: str | Path) -> Yolo:
    """With each block's layers in the usual order."""
    model = load_network(Path(checkpoint)).to(memory_format=torch.contiguous_format)
    for parent in list(model.modules()):
        for name, block in parent.named_children():
            if isinstance(block, ConvBlock):
                pool = block.pool if isinstance(block.pool, nn.Identity) else nn.MaxPool2d(2)
                layers = block.conv, block.norm, nn.LeakyReLU(LEAK, inplace=True), pool
                setattr(parent, name, nn.Sequential(*layers))
    return model


def outputs(model: Yolo, images: torch.Tensor) -> object:
    return model.predict(model.trunk(images.permute(0, 3, 1, 2).contiguous() / 255))


@torch.no_grad()
def look(model: Yolo, frames: list[np.ndarray]) -> object:
    """The network alone: no decoding of boxes, NMS, drawing or writing."""
    size = (model.architecture.image_size,) * 2
    return outputs(model, torch.from_numpy(np.stack([cv2.resize(each, size) for each in frames])))


def seconds_an_image(checkpoint: str | Path, count: int, device: torch.device) -> float:
    """Of training. The batch is ready for free."""
    model, loss = network(checkpoint).train().to(device), PaperLoss()
    optimizer = torch.optim.SGD(model.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
    images = torch.rand(count, 448, 448, 3, device=device) * 255
    targets = torch.rand(count, 7, 7, 6, device=device).round()
    steps = 1 if device.type == "cpu" else 10
    for _ in range(2):  # the first round warms up
        began = time.perf_counter()
        for _ in range(steps):
            optimizer.zero_grad()
            sum(loss(outputs(model, images), targets).values()).backward()
            optimizer.step()
        next(model.parameters()).sum().item()  # waits for an accelerator
    return (time.perf_counter() - began) / count / steps


def train(checkpoint: str, batch: str, result: str) -> None:
    Path(result).write_text(str(seconds_an_image(checkpoint, int(batch), torch.device("cpu"))))


def images(checkpoint: str, folder: str) -> None:
    model = network(checkpoint).eval()
    for path in Path(folder).glob("*.jpg"):
        look(model, [cv2.imread(str(path))])


def video(checkpoint: str, path: str) -> None:
    model, frames = network(checkpoint).eval(), cv2.VideoCapture(path)
    while (frame := frames.read()[1]) is not None:
        look(model, [frame])


def decode(folder: str) -> None:
    for path in Path(folder).glob("*.jpg"):
        cv2.imread(str(path))


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
