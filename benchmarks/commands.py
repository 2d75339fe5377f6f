"""The other interfaces on small and large inputs, each beside a baseline of `plain.py`.

    python benchmarks/commands.py VOCDEVKIT

The model is Fast YOLO at 448 px, briefly trained. Commands are timed whole, with their start.
"""

import argparse
import itertools
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import plain
from measure import Cost, best_time, command, python, show

from yolo_lightning import Detector
from yolo_lightning.system.run_folder import RunFolder

SMALL, LARGE = 20, 600  # images or frames


def write_inputs(voc: Path, root: Path, count: int) -> None:
    """A labelled folder, and a video of its images."""
    root.mkdir()
    clip = cv2.VideoWriter(f"{root}.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, (640, 480))
    for image in sorted((voc / "JPEGImages").iterdir())[-count:]:
        shutil.copy(image, root)
        shutil.copy(voc / "Annotations" / f"{image.stem}.xml", root)
        clip.write(cv2.resize(cv2.imread(str(image)), (640, 480)))
    clip.release()


def starting() -> None:
    imports = python("-c", "import lightning").seconds
    for setting, status in ("--help", 0), ("optimizer.mistyped=1", 1):
        # Without memory: a process starts with its parent's peak, which here is the larger.
        seconds = command("train", setting, status=status).seconds
        show(f"train {setting}", Cost(seconds), "import lightning", imports)


def training(data: list[str], run: RunFolder) -> None:
    settings = "trainer.max_epochs=3", "data.val_fraction=0", f"hydra.run.dir={run.path}"
    peak = command("train", *data, *settings).gigabytes
    rows = [row for row in run.read_metrics() if "images_per_second" in row]
    epoch = int(rows[0]["step"]) * run.read_config()["data"]["batch_size"]
    steps = sum(epoch / float(row["images_per_second"]) for row in rows)
    show("train, with saving", Cost(run.read_results()["train_seconds"], peak), "its steps", steps)


def detecting(checkpoint: Path, folder: Path) -> None:
    frames = [cv2.imread(str(path)) for path in sorted(folder.glob("*.jpg"))[:32]]
    detector, model = Detector.load(checkpoint), plain.network(checkpoint).eval()
    for batch, repeats in (frames[:1], 20), (frames, 3):
        ours = best_time(lambda batch=batch: detector(batch), repeats)
        theirs = best_time(lambda batch=batch: plain.look(model, batch), repeats)
        show(f"Detector, batch {len(batch)}", Cost(ours), "plain network", theirs)


def one_photo(checkpoint: Path, photo: Path, outputs: Iterator[str]) -> None:
    seconds = command(
        "predict", f"checkpoint={checkpoint}", f"source={photo}", next(outputs)
    ).seconds
    for kind in "onnx", "openvino":
        command("export", f"checkpoint={checkpoint}", f"format={kind}", exported := next(outputs))
        model = f"checkpoint={exported.partition('=')[2]}"
        ours = command("predict", model, f"source={photo}", next(outputs))
        show(f"predict, one photo, {kind}", ours, "the checkpoint", seconds)


def main(devkit: Path, place: Path) -> None:
    outputs = (f"hydra.run.dir={place / str(number)}" for number in itertools.count())
    folders = {count: place / f"voc{count}" for count in (SMALL, LARGE)}
    for count, folder in folders.items():
        write_inputs(devkit / "VOC2007", folder, count)
    starting()
    run = RunFolder(place / "run")
    training(["data=custom", f"data.root={folders[LARGE]}"], run)

    for count, folder in folders.items():
        data, model = ("data=custom", f"data.root={folder}"), f"checkpoint={run.best}"
        looking = "plain network", python(plain.__file__, "images", run.best, folder).seconds
        ours = command("check_data", *data, next(outputs))
        decoding = python(plain.__file__, "decode", folder).seconds
        show(f"check_data, {count} images", ours, "decoding them", decoding)
        ours = command("evaluate", model, *data, "split=all", scored := next(outputs))
        show(f"evaluate, {count} images", ours, *looking)
        found = f"detections={scored.partition('=')[2]}/detections/voc"
        ours = command("evaluate", found, *data, "split=all", next(outputs))
        show(f"evaluate, results of {count} images", ours, "decoding them", decoding)
        ours = command("predict", model, f"source={folder}", next(outputs))
        show(f"predict, {count} images", ours, *looking)
        ours = command("predict", model, f"source={folder}.avi", next(outputs))
        watching = python(plain.__file__, "video", run.best, f"{folder}.avi").seconds
        show(f"predict, {count} frames", ours, "plain network", watching)
    one_photo(run.best, min(folders[SMALL].glob("*.jpg")), outputs)
    detecting(run.best, folders[LARGE])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("devkit", type=Path)
    with tempfile.TemporaryDirectory() as temporary:
        main(parser.parse_args().devkit, Path(temporary))
