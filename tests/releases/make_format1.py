"""How format1.tar.xz was made. It runs only with the package as of commit 8791395 installed.

python make_format1.py EMPTY_FOLDER
"""

import importlib
import json
import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time
from contextlib import suppress
from pathlib import Path

import cv2
import numpy as np

from yolo_lightning.training.module import YoloModule

TRUNK = "model.trunk.layers=[[8,3,1,true],[8,3,1,true],[16,3,1,true]]"
SHARED = ["data.image_size=32", "data.batch_size=8", "trainer.precision=32-true", "logger=csv"]
DATA = ["data=custom", "data.root=data", "data.val_fraction=0.25"]
RUN = [TRUNK, "model.head.layers=[[[8,3,2]],[[32]]]", "model.grid_size=2", "model.dropout=0"]
RUN += [*SHARED, *DATA, "optimizer=adamw", "optimizer.lr=0.01"]
SWEEP = ["-m", *RUN, "trainer.max_epochs=20", "seed=0,1,2"]


def write_data():
    Path("data").mkdir()
    for index in range(60):
        rng, image = np.random.default_rng(index), np.zeros((32, 32, 3), np.uint8)
        (width, height), label = rng.integers(10, 18, 2), index % 2
        left, top = rng.integers(0, 33 - width), rng.integers(0, 33 - height)
        image[top : top + height, left : left + width, 2 * label] = 255
        cv2.imwrite(f"data/{index}.png", image)
        box = np.array([left + width / 2, top + height / 2, width, height]) / 32
        Path(f"data/{index}.txt").write_text(" ".join(map(str, [label, *box])))
    Path("data/classes.txt").write_text("blue\nred\n")


def command(name, *arguments):
    sys.argv = [name, *arguments]
    importlib.import_module(f"yolo_lightning.{name}").main()


def interrupted(step, *arguments):
    def signalling(self, *given):
        if self.global_step == step:
            signal.raise_signal(signal.SIGTERM)
        original(self, *given)

    original, YoloModule.on_train_batch_start = YoloModule.on_train_batch_start, signalling
    with suppress(SystemExit):
        command("train", *arguments)
    YoloModule.on_train_batch_start = original


def result(folder):
    return json.loads(Path(folder, "results.json").read_bytes())


archive = Path(__file__).absolute().with_name("format1.tar.xz")
os.chdir(sys.argv[1])
write_data()
command("train", *RUN, "trainer.max_epochs=40", "hydra.run.dir=finished")
interrupted(187, *RUN, "trainer.max_epochs=40", "hydra.run.dir=interrupted")

head = "~model.head", "+model.head={name:convolutional,filters:8,depth:1}"
cached = "experiment=finetune", "model=fast_yolo", TRUNK, *head, "~model.trunk.drop_stages"
cached += *SHARED, *DATA, "model.grid_size=4", "init_from=finished", "trainer.max_epochs=14"
command("train", *cached, "hydra.run.dir=whole")
interrupted(62, *cached, "hydra.run.dir=cached")

train = [sys.executable, "-m", "yolo_lightning.train"]
sweep = subprocess.Popen([*train, *SWEEP, "hydra.sweep.dir=sweep"])
while not Path("sweep/seed-1/checkpoints/last.ckpt").exists():
    time.sleep(0.01)
sweep.terminate()
sweep.wait()

expected = {"cached": result("whole")["map"]}
for name, precision in ("weights", "fp16"), ("onnx", "fp32"), ("openvino", "fp32"):
    settings = f"format={name}", f"precision={precision}", f"hydra.run.dir={name}"
    command("export", "checkpoint=finished", *DATA, *settings)
for name in "finished", "weights", "onnx", "openvino":
    settings = "metric.protocol=coco", f"hydra.run.dir=runs/{name}"
    command("evaluate", f"checkpoint={name}", *DATA, *settings)
    expected[name] = result(f"runs/{name}")["map"]
Path("expected.json").write_text(json.dumps(expected | {"sweep": SWEEP}))
shutil.copy("whole/checkpoints/best.ckpt", "cached-unbroken.ckpt")
for folder in "runs", "whole":
    shutil.rmtree(folder)

for path in Path().rglob("*"):
    if path.suffix in (".yaml", ".json"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "FOLDER"))
with tarfile.open(archive, "w:xz") as packed:
    packed.add(".")
