"""Detect objects in images, videos or a camera's stream."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import new_run, run_command


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.prediction import predict

        return predict(config, folder)


def main() -> None:
    run_command("predict", task)


if __name__ == "__main__":
    main()
