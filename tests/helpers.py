"""Tiny networks, data sets and runs."""

import json
import signal
import subprocess
import sys
import time

import numpy as np
import torch
from PIL import Image

from yolo_lightning.boxes import Detections, Objects
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import read_checkpoint
from yolo_lightning.training.module import YoloModule

TRUNK = [[8, 3, 1, True], [16, 3, 1, True], [16, 3, 1, True]]
HEAD = [[[16, 3, 2]], [[64]]]
TINY_MODEL = [
    f"model.trunk.layers={json.dumps(TRUNK)}",
    f"model.head.layers={json.dumps(HEAD)}",
    "model.grid_size=3",
    "data.image_size=32",
    "data.batch_size=8",
    "trainer.max_epochs=2",
    "trainer.precision=32-true",
    "logger=csv",
]
TINY = [*TINY_MODEL, "data.train_images=32", "data.val_images=7", "data.test_images=9"]

# The same network with enough steps to find most shapes, in a few seconds.
LEARNING = [*TINY, "optimizer=adamw", "optimizer.lr=0.01", "model.dropout=0", "data.batch_size=16"]
LEARNING += ["data.train_images=512", "data.val_images=64", "data.test_images=64", "augment=none"]
LEARNING += ["trainer.max_epochs=10"]


def tiny_architecture(**changes):
    settings = {
        "trunk": {"name": "darknet", "layers": TRUNK},
        "head": {"name": "connected", "layers": HEAD},
        "classes": ("cat", "dog"),
        "image_size": 32,
        "grid_size": 3,
    }
    return Architecture(**settings | changes)


def objects(*rows):
    """Rows of (label, x_min, y_min, x_max, y_max[, difficult])."""
    table = np.array([(*row, 0)[:6] for row in rows], float).reshape(-1, 6)
    return Objects(table[:, 1:5], table[:, 0].astype(int), table[:, 5].astype(bool))


def detections(*rows, classes=()):
    """Rows of (label, score, x_min, y_min, x_max, y_max)."""
    table = np.array(rows, float).reshape(-1, 6)
    return Detections(table[:, 2:], table[:, 1], table[:, 0].astype(int), classes)


def write_image(path, size=(64, 48), seed=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(list(str(path)[-40:].encode()) if seed is None else seed)
    coarse = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8))
    coarse.resize(size).save(path, **options)
    return path


def write(path, text, encoding="utf-8"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode(encoding))
    return path


def voc_xml(*boxes, size=(64, 48), filename="", extra=""):
    """Boxes are (name, xmin, ymin, xmax, ymax) as the file has them."""
    parts = [f"<annotation><filename>{filename}</filename>"]
    if size:
        parts.append(f"<size><width>{size[0]}</width><height>{size[1]}</height></size>")
    for name, *corners in boxes:
        tags = zip(("xmin", "ymin", "xmax", "ymax"), corners, strict=True)
        outline = "".join(f"<{tag}>{value}</{tag}>" for tag, value in tags)
        parts.append(f"<object>{extra}<name>{name}</name><bndbox>{outline}</bndbox></object>")
    return "\n".join([*parts, "</annotation>"])


def write_voc_folder(root, count=12, names=("cat", "dog")):
    """Every third image is in test."""
    for index in range(count):
        write_image(root / "images" / f"{index}.jpg", seed=index)
        box = names[index % len(names)], 5 + index, 9, 40 + index, 40
        write(root / "annotations" / f"{index}.xml", voc_xml(box))
    write(root / "train.txt", "\n".join(str(n) for n in range(count) if n % 3))
    write(root / "test.txt", "\n".join(str(n) for n in range(count) if not n % 3))
    return root


def write_blocks(root, count=48, first=0):
    """YOLO labels without splits: a red or a blue block on a mottled ground, easy to learn."""
    write(root / "classes.txt", "red\nblue")
    for index in range(first, first + count):
        rng = np.random.default_rng(index)
        ground = Image.fromarray(rng.integers(0, 160, (8, 8, 3), np.uint8))
        image, (width, height) = np.array(ground.resize((32, 32))), rng.integers(10, 16, 2)
        left, top = rng.integers(0, 33 - width), rng.integers(0, 33 - height)
        image[top : top + height, left : left + width] = ((255, 0, 0), (0, 0, 255))[index % 2]
        Image.fromarray(image).save(root / f"{index}.png")
        box = np.array([left + width / 2, top + height / 2, width, height]) / 32
        write(root / f"{index}.txt", " ".join(map(str, [index % 2, *box])))
    return root


def read_frames(source):
    from yolo_lightning.inference.frames import batches_of, open_video

    return [frame.image for batch in batches_of(open_video(source)) for frame in batch]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def results(folder):
    return json.loads((folder / "results.json").read_bytes())


def weights(folder, name="last"):
    return read_checkpoint(folder / "checkpoints" / f"{name}.ckpt", lazy=False)["state_dict"]


def assert_same_weights(a, b, **tolerance):
    for name in ("last", "best"):
        torch.testing.assert_close(
            weights(a, name), weights(b, name), **tolerance or {"rtol": 0, "atol": 0}
        )


def signal_at(monkeypatch, hook, call, number, module=YoloModule):
    original, calls = getattr(module, hook), []

    def signalling(self, *arguments):
        calls.append(hook)
        if len(calls) == call:
            signal.raise_signal(number)
        return original(self, *arguments)

    monkeypatch.setattr(module, hook, signalling)


def start(*arguments, module="yolo_lightning.train", **options):
    return subprocess.Popen(
        [sys.executable, "-m", module, *map(str, arguments)],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        **options,
    )


def finish(process, status=0):
    """The process's output and errors, once it has ended with `status`."""
    try:
        out, err = process.communicate(timeout=240)
    finally:
        process.kill()
    assert process.returncode == status, out + err
    return out, err


def wait_for(condition, process):
    deadline = time.monotonic() + 240
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.02)
