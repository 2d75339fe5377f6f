"""Detect objects in images, videos, a camera or a network stream."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.folders import new_run


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.prediction import predict

        return predict(config, folder) | {"folder": folder.path}


def main() -> None:
    run_command("predict", task)


if __name__ == "__main__":
    main()
