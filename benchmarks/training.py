"""`train` on VOC2007's JPEGs at 448 px, in seconds an image, beside a plain fp32 PyTorch loop.

    python benchmarks/training.py VOCDEVKIT

The command pays for decoding and augmentation. The plain loop gets a ready batch for free, and the
better of two batch sizes. Neither side's first steps are counted.
"""

import argparse
import tempfile
from pathlib import Path

import torch
from measure import Cost, best_time, command, python, show

from yolo_lightning.models.checkpoint import read_checkpoint, write_checkpoint
from yolo_lightning.system.run_folder import RunFolder

PLAIN = Path(__file__).with_name("plain.py")
# Our batch size, the steps that are counted, and the plain loop's batch sizes.
MODELS = {
    "fast_yolo": (64, 8, (8, 16)),
    "yolo": (64, 2, (4, 8)),
    "yolo_resnet18": (64, 2, (8, 16)),
    "yolo_vgg16": (16, 1, (2, 4)),
}


def compare(model: str, devkit: Path, folder: RunFolder) -> None:
    batch, steps, plain_batches = MODELS[model]
    whole = command(
        "train",
        *(f"model={model}", "model.pretrained=false", "data=voc2007", f"data.root={devkit}"),
        *(f"data.batch_size={batch}", "data.val_fraction=0", "trainer.max_epochs=2"),
        *(f"trainer.limit_train_batches={steps}", "trainer.limit_test_batches=1"),
        f"hydra.run.dir={folder.path}",
    )
    ours = Cost(1 / float(folder.read_metrics()[-1]["images_per_second"]), whole.gigabytes)
    times, result = [], folder.path / "plain.txt"
    for size in plain_batches:
        python(PLAIN, "train", folder.best, size, result)
        times.append(float(result.read_text()))
    show(f"train {model}, batch {batch}", ours, "plain loop", min(times))

    if model == "yolo":
        state, copy = read_checkpoint(folder.last, lazy=False), folder.path / "copy.ckpt"
        saving = Cost(best_time(lambda: write_checkpoint(copy, state), 1))
        plain = best_time(lambda: torch.save(state, folder.path / "plain.ckpt"), 1)
        show(f"saving {copy.stat().st_size / 1e9:.1f} GB", saving, "torch.save, no sync", plain)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devkit", type=Path)
    parser.add_argument("models", nargs="*", default=[*MODELS])
    arguments = parser.parse_args()
    for name in arguments.models:
        with tempfile.TemporaryDirectory() as place:
            compare(name, arguments.devkit, RunFolder(Path(place)))
