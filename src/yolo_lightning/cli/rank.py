"""One process of a training job. The supervisor starts this module once for each device."""

import json
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path

import psutil
from pydantic import BaseModel, NonNegativeInt

from yolo_lightning.cli.control import Control
from yolo_lightning.errors import (
    DivergedError,
    Stopped,
    UserError,
    naming_settings,
    stop_on_signals,
)
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.run_folder import RunFolder


@dataclass(frozen=True)
class Task:
    config: Config
    folder: str
    label: str = ""
    progress_bar: bool = True


class TopLevel(BaseModel):
    seed: NonNegativeInt
    init_from: Path | None
    allow_scratch: bool


def run_rank(task: Task) -> None:
    stop_on_signals()
    import torch

    from yolo_lightning.system.hardware import keep_freed_memory
    from yolo_lightning.training.detection import Detection
    from yolo_lightning.training.pretraining import Pretraining
    from yolo_lightning.training.progress import Progress
    from yolo_lightning.training.run import Training

    keep_freed_memory()
    with naming_settings():
        top_level = dict(TopLevel(**task.config))
    kind = Pretraining if task.config["invocation"]["command"] == "pretrain" else Detection
    groups = [field.name for field in fields(kind) if field.name not in top_level]
    recipe = kind(**{group: build(task.config, group) for group in groups}, **top_level)
    progress = Progress(task.label, task.progress_bar)
    Training(recipe, RunFolder(Path(task.folder)), progress).run(task.config)
    if torch.distributed.is_initialized():
        torch.distributed.destroy_process_group()


def _die_with(owner: int) -> None:
    """A command that is killed must not leave processes behind that go on writing."""
    with suppress(psutil.NoSuchProcess):
        process = psutil.Process(owner)
        while process.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.2)
    os._exit(1)


def _main(mailbox: Path, index: str) -> None:
    threading.Thread(target=_die_with, args=[Control.current().owner], daemon=True).start()
    try:
        run_rank(Task(**json.loads((mailbox / "task.json").read_bytes())))
    except Stopped as stop:
        sys.exit(stop.exit_status)
    except Exception as error:
        report = {"kind": "crash", "text": traceback.format_exc(), "time": time.time()}
        if isinstance(error, UserError):
            kind = "diverged" if isinstance(error, DivergedError) else "user"
            report |= {"kind": kind, "text": str(error)}
        (mailbox / f"error-{index}").write_text(json.dumps(report), "utf-8")
        sys.exit(1)


if __name__ == "__main__":
    _main(Path(sys.argv[1]), sys.argv[2])
