"""Score a model, or any detector's result files, and explain the score."""

from omegaconf import DictConfig

from yolo_lightning.cli.config import build
from yolo_lightning.cli.entry import new_run, run_command
from yolo_lightning.errors import naming_settings


def evaluate(composed: DictConfig) -> None:
    with new_run(composed) as (config, folder):
        from yolo_lightning.evaluation.run import Evaluation
        from yolo_lightning.hardware import keep_freed_memory

        keep_freed_memory()
        parts = {group: build(config, group) for group in ("data", "metric")}
        with naming_settings():
            evaluation = Evaluation(**config | parts)
        evaluation.run(folder)


def main() -> None:
    run_command("evaluate", evaluate)


if __name__ == "__main__":
    main()
