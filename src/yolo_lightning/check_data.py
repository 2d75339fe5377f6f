"""Describe a data set and its problems."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.folders import new_run


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.data_check import check_data

        return check_data(config, folder) | {"folder": folder.path}


def main() -> None:
    run_command("check_data", task)


if __name__ == "__main__":
    main()
