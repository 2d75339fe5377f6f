"""Check and time the accelerator at hand, or else the CPU. It needs no network and no data.

    make check-device

It ends with a table to paste into a bug report, and fails if anything disagrees.
"""

import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np
import plain
import torch
from agreement import LIMITS, differences, shipped_models
from measure import best_time

from yolo_lightning import Detector
from yolo_lightning.models.checkpoint import read_checkpoint
from yolo_lightning.system.hardware import best_device, best_dtype
from yolo_lightning.system.run_folder import RunFolder

Row = tuple[str, str, bool | None]  # what, the result, and whether it passed. A timing has None

DEVICE = best_device()
LEARNING = "experiment=realtime", "model.pretrained=false", "model.trunk_rate=1", "logger=csv"
LEARNING += "data.image_size=96", "data.train_images=1024", "data.val_images=128"
LEARNING += "data.test_images=128", "trainer.max_epochs=3", "trainer.check_val_every_n_epoch=1"
KNOWN_MAP = 0.9
SAME_MAP = 0.02
PROFILER = "+trainer.profiler={_target_:yolo_lightning.training.profiler.TimeSplit}"


def start(name: str, folder: Path, *settings: object) -> subprocess.Popen:
    line = sys.executable, "-m", f"yolo_lightning.{name}", *settings, f"hydra.run.dir={folder}"
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(
        list(map(str, line)), env=os.environ | {"HF_HUB_OFFLINE": "1"}, **output
    )


def finish(process: subprocess.Popen, status: int = 0) -> str:
    output = process.communicate()[0]
    if process.returncode != status:
        print(output, file=sys.stderr)
        raise RuntimeError(f"exit status {process.returncode}: {output.strip().splitlines()[-1:]}")
    return output


def agreement(name: str, arguments: dict) -> Iterator[Row]:
    found = differences(arguments, DEVICE)
    text = ", ".join(f"{key} {value:.0e}" for key, value in found.items())
    passed = all(value <= LIMITS[key] for key, value in found.items())
    yield f"{name} against plain torch", text, passed


def learning(place: Path) -> Iterator[Row]:
    finish(start("train", place / "whole", *LEARNING))
    score = RunFolder(place / "whole").read_results()["map"]
    yield "learns shapes", f"mAP {score:.3f}, of at least {KNOWN_MAP}", score >= KNOWN_MAP


def resuming(place: Path) -> Iterator[Row]:
    whole, parts = RunFolder(place / "whole"), RunFolder(place / "parts")
    process = start("train", parts.path, *LEARNING)
    while process.poll() is None and not parts.metrics.exists():
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    finish(process, 128 + signal.SIGINT)
    stopped = read_checkpoint(parts.last)["global_step"]
    finish(start("train", place / "unused", f"resume={parts.path}"))
    steps = [read_checkpoint(each.last)["global_step"] for each in (whole, parts)]
    gap = abs(whole.read_results()["map"] - parts.read_results()["map"])
    limit = 0 if DEVICE.type == "cpu" else 0.1  # an accelerator's sums have no fixed order
    passed = stopped < steps[0] == steps[1] and gap <= limit
    yield "resumes", f"from step {stopped} of {steps[1]}; mAP differs by {gap:.3f}", passed


def detecting(place: Path) -> Iterator[Row]:
    run = RunFolder(place / "whole")
    wanted = run.read_results()["map"]
    for device in dict.fromkeys([DEVICE.type, "cpu"]):
        settings = f"checkpoint={run.path}", f"device={device}", "data.test_images=128"
        finish(start("evaluate", place / device, *settings, "worst_images=0"))
        gap = abs(RunFolder(place / device).read_results()["map"] - wanted)
        yield f"Detector on {device} against training", f"mAP differs by {gap:.3f}", gap <= SAME_MAP


def two_devices(place: Path) -> Iterator[Row]:
    if DEVICE.type != "cuda" or torch.cuda.device_count() < 2:
        yield "two devices", "there is only one", None
        return
    finish(start("train", place / "two", *LEARNING, "trainer.devices=2"))
    score = RunFolder(place / "two").read_results()["map"]
    yield "two devices", f"mAP {score:.3f}, of at least {KNOWN_MAP}", score >= KNOWN_MAP


def speed(place: Path) -> Iterator[Row]:
    batch, steps = (8, 3) if DEVICE.type == "cpu" else (64, 40)
    run = RunFolder(place / "speed")
    settings = "data.image_size=448", f"data.batch_size={batch}", "logger=csv"
    settings += f"data.train_images={batch * steps}", "data.val_images=1", "data.test_images=1"
    settings += "trainer.max_epochs=2", PROFILER
    output = finish(start("train", run.path, *settings))
    ours = float(run.read_metrics()[-1]["images_per_second"])
    theirs = 1 / plain.seconds_an_image(run.best, batch, DEVICE)
    text = f"{ours:.1f} images/s; the plain loop {theirs:.1f}; {ours / theirs:.1f}×"
    yield f"training fast_yolo at 448 px, batch {batch}", text, None
    yield "waiting for data", re.findall(r"waiting for data.* (\d+%)", output)[-1], None

    frame = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    seconds = best_time(partial(Detector.load(run.best), frame), 20)
    yield "Detector, fast_yolo on one frame", f"{1000 * seconds:.1f} ms", None


def machine() -> str:
    name = torch.cuda.get_device_name() if DEVICE.type == "cuda" else platform.machine()
    versions = ", ".join(
        f"{each} {version(each)}" for each in ("yolo-lightning", "torch", "lightning")
    )
    return (
        f"{DEVICE.type} ({name}), {best_dtype(DEVICE)}, {torch.get_num_threads()} threads\n"
        f"{platform.system()}, Python {platform.python_version()}, {versions}"
    )


def main(place: Path) -> None:
    checks = {name: partial(agreement, name, each) for name, each in shipped_models().items()}
    for check in learning, resuming, detecting, two_devices, speed:
        checks[check.__name__.replace("_", " ")] = partial(check, place)
    rows: list[Row] = []
    for name, check in checks.items():
        print(f"Checking: {name}", flush=True)
        try:
            rows.extend(check())
        except Exception as error:  # the other checks still say something
            rows.append((name, " ".join(f"{type(error).__name__}: {error}".split())[:300], False))
    print(f"\n{machine()}\n\n| Check | Result | |\n|---|---|---|")
    for what, result, passed in rows:
        print(f"| {what} | {result} | {'' if passed is None else 'ok' if passed else 'FAILED'} |")
    if failed := [what for what, _, passed in rows if passed is not None and not passed]:
        sys.exit(f"\nFailed: {', '.join(failed)}.")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
