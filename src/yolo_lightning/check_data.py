"""Describe a data set and its problems."""

from omegaconf import DictConfig

from yolo_lightning.cli.config import build
from yolo_lightning.cli.entry import new_run, run_command


def check_data(composed: DictConfig) -> None:
    with new_run(composed) as (config, folder):
        from yolo_lightning.evaluation import data_check

        data_check.check_data(build(config, "data").load(), build(config, "augment"), folder)


def main() -> None:
    run_command("check_data", check_data)


if __name__ == "__main__":
    main()
