"""Score a model, or any detector's result files, and explain the score."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.folders import new_run


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.evaluation import evaluate

        return evaluate(config, folder) | {"folder": folder.path}


def main() -> None:
    run_command("evaluate", task)


if __name__ == "__main__":
    main()
