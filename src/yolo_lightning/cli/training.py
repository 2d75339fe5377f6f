"""The command line of `train` and `pretrain`: one job, or a sweep of them."""

import sys

from yolo_lightning.cli.control import Control
from yolo_lightning.cli.entry import exit_on_error, is_sweep, quote_path, run_command
from yolo_lightning.cli.job import run_job
from yolo_lightning.cli.sweep import conclude, register_job_names


def run_training_command(name: str) -> None:
    arguments = sys.argv[1:]
    register_job_names([quote_path(argument, sweep=True) for argument in arguments])
    with exit_on_error(), Control.opened() as control:
        if is_sweep():
            control.relay_signals()
        run_command(name, run_job)
        conclude(control, name, arguments)
