"""Describe a data set and its problems."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import new_run, run_command


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.data_check import check_data

        return check_data(config, folder)


def main() -> None:
    run_command("check_data", task)


if __name__ == "__main__":
    main()
