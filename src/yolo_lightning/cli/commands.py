"""The commands by name, for the `yolo-lightning` script and for `yolo_lightning.run`."""

import os
import sys
from importlib import import_module
from typing import Any

from yolo_lightning.cli.entry import execute, run_command
from yolo_lightning.errors import UserError

COMMANDS = {
    "train": "train a detector, then score it; with -m, a sweep",
    "pretrain": "train a trunk on classes or from a teacher, for train to start from",
    "check_data": "describe a data set and its problems",
    "evaluate": "score a model, or any detector's result files",
    "predict": "detect objects in images, videos, a camera or a network stream",
    "export": "write slim weights, ONNX or OpenVINO",
    "report": "compare runs or a sweep",
}


def run(command: str, *settings: str) -> dict[str, Any]:
    """Run a command with settings as on its command line, and return its results and `folder`.

    A sweep gives its `folder` and the results of its `runs`. Bad input raises `UserError`.
    """
    if command not in COMMANDS:
        raise UserError(f"There is no command {command!r}, only {', '.join(COMMANDS)}.")
    return execute(command, import_module(f"yolo_lightning.{command}").task, [*map(str, settings)])


def main() -> None:
    command, *settings = sys.argv[1:] or ["--help"]
    if command in COMMANDS:
        sys.path.append(os.getcwd())  # noqa: PTH109 - as with python -m, for the user's own parts
        return run_command(command, import_module(f"yolo_lightning.{command}").task, settings)
    lines = [
        "Usage: yolo-lightning COMMAND [key=value ...] [--help]",
        "   or: python -m yolo_lightning.COMMAND [key=value ...] [--help]\n",
        *(f"  {name:<12}{job}" for name, job in COMMANDS.items()),
    ]
    if command not in ("-h", "--help"):
        sys.exit("\n".join([f"Error: There is no command {command}.", *lines]))
    return print(*lines, sep="\n")
