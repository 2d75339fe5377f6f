"""One epoch of Fast YOLO on VOC2007 at 448 px, beside a plain fp32 PyTorch loop.

    python benchmarks/training.py VOCDEVKIT

The command pays for JPEG decoding, augmentation, validation, logging and checkpoints. The plain
loop gets a ready batch for free, and the batch size that suits it best.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch
from torch import nn

from yolo_lightning.grid import split_prediction
from yolo_lightning.loss import PaperLoss
from yolo_lightning.run_folder import RunFolder

BATCH = 64


def plain_network() -> nn.Module:
    layers, channels = [], 3
    for index, filters in enumerate([16, 32, 64, 128, 256, 512, 1024, 1024, 1024]):
        layers += [nn.Conv2d(channels, filters, 3, padding=1, bias=False), nn.BatchNorm2d(filters)]
        layers += [nn.LeakyReLU(0.1, inplace=True), *[nn.MaxPool2d(2)] * (index < 6)]
        channels = filters
    layers += [nn.Flatten(), nn.Linear(1024 * 49, 256), nn.Linear(256, 4096), nn.LeakyReLU(0.1)]
    return nn.Sequential(*layers, nn.Dropout(), nn.Linear(4096, 1470), nn.Unflatten(1, (7, 7, 30)))


def plain_speed(batch: int, steps: int = 4) -> float:
    network, loss = plain_network(), PaperLoss()
    optimizer = torch.optim.SGD(network.parameters(), 1e-5, momentum=0.9, weight_decay=5e-4)
    images, targets = torch.randn(batch, 3, 448, 448), torch.rand(batch, 7, 7, 6).round()
    for step in range(steps + 1):
        if step == 1:  # the first one warms up
            began = time.perf_counter()
        optimizer.zero_grad()
        sum(loss(split_prediction(network(images), 2), targets).values()).backward()
        optimizer.step()
    return steps * batch / (time.perf_counter() - began)


def our_speeds(devkit: Path) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as place:
        settings = ["model=fast_yolo", "data=voc2007", f"data.root={devkit}"]
        settings += ["trainer.max_epochs=1", "trainer.limit_test_batches=1"]
        command = [sys.executable, "-m", "yolo_lightning.train", f"hydra.run.dir={place}"]
        subprocess.run([*command, *settings], check=True, stdout=subprocess.DEVNULL)
        folder = RunFolder(Path(place))
        last = folder.read_metrics()[-1]
        whole = int(last["step"]) * BATCH / folder.read_results()["train_seconds"]
        return float(last["images_per_second"]), whole


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devkit", type=Path)
    steps, whole = our_speeds(parser.parse_args().devkit)
    plain = max(plain_speed(batch) for batch in (8, 16, BATCH))
    print(f"plain fp32 loop, best batch     {plain:6.1f} images/s")
    print(f"train, steps and loading        {steps:6.1f} images/s  {steps / plain:.2f}×")
    print(f"train, with validation, saving  {whole:6.1f} images/s  {whole / plain:.2f}×")
