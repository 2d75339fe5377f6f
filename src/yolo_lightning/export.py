"""Write a model as slim weights, ONNX or OpenVINO, and check it against its source."""

from typing import Any

from omegaconf import DictConfig

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.folders import new_run


def task(composed: DictConfig) -> dict[str, Any]:
    with new_run(composed) as (config, folder):
        from yolo_lightning.workflows.export import export

        return export(config, folder) | {"folder": folder.path}


def main() -> None:
    run_command("export", task)


if __name__ == "__main__":
    main()
