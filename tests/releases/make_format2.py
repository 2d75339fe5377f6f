"""How format2.tar.xz was made. It runs only with the package and tests as of commit 6025529.

PYTHONPATH=tests python make_format2.py EMPTY_FOLDER
"""

import os
import signal
import sys
import tarfile
from contextlib import suppress
from pathlib import Path

import pytest
from helpers import TINY_MODEL, signal_at, write_blocks

from yolo_lightning import run
from yolo_lightning.errors import Stopped

DATA = "data=custom", "data.root=data", "data.val_fraction=0.25"
HEAD = "~model.head", "+model.head={name:convolutional,filters:8,depth:1}"
RUN = "experiment=finetune", "model=fast_yolo", *HEAD, "~model.trunk.drop_stages", *DATA
RUN += TINY_MODEL[0], *TINY_MODEL[3:], "model.grid_size=4", "trainer.max_epochs=14"
RUN += "model.freeze=false", "model.trunk_rate=1", "optimizer.lr=0.02"

archive = Path(__file__).absolute().with_name("format2.tar.xz")
os.chdir(sys.argv[1])
write_blocks(Path("data"))
run("train", *RUN, "hydra.run.dir=finished")
run("export", "checkpoint=finished", *DATA, "hydra.run.dir=onnx")
with pytest.MonkeyPatch.context() as patch, suppress(Stopped):
    signal_at(patch, "on_train_batch_start", 51, signal.SIGTERM)
    run("train", *RUN, "hydra.run.dir=interrupted")

for path in Path().rglob("*"):
    if path.suffix in (".yaml", ".json"):
        path.write_text(path.read_text().replace(str(Path.cwd()), "FOLDER"))
    elif path.parent.name == "plots":
        path.unlink()
with tarfile.open(archive, "w:xz") as packed:
    packed.add(".")
