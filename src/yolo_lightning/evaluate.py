"""Score a model, or any detector's result files, and explain the score."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import new_run, run_command


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.evaluation import evaluate

        return evaluate(config, folder)


def main() -> None:
    run_command("evaluate", task)


if __name__ == "__main__":
    main()
