"""Write a model as slim weights, ONNX or OpenVINO, and check it against its source."""

from omegaconf import DictConfig

from yolo_lightning.cli.config import build
from yolo_lightning.cli.entry import new_run, run_command
from yolo_lightning.errors import naming_settings


def export(composed: DictConfig) -> None:
    with new_run(composed) as (config, folder):
        from yolo_lightning.evaluation.export import Export

        parts = {group: build(config, group) for group in ("data", "metric")}
        with naming_settings():
            job = Export(**config | parts)
        job.run(folder)


def main() -> None:
    run_command("export", export)


if __name__ == "__main__":
    main()
