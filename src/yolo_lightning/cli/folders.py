"""The run folder that Hydra has made for a job."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from yolo_lightning.cli.config import job_config
from yolo_lightning.system.components import Config
from yolo_lightning.system.run_folder import RunFolder


def hydra_folder() -> RunFolder:
    runtime: Any = OmegaConf.to_container(HydraConfig.get().runtime)
    return RunFolder(Path(runtime["output_dir"]))  # unresolved: the path may have `${` in it


def remove_if_empty(folder: RunFolder) -> None:
    """Hydra makes the folder before anything is known about the run."""
    with suppress(OSError):
        folder.path.rmdir()


@contextmanager
def new_run(composed: DictConfig) -> Iterator[tuple[Config, RunFolder]]:
    """The config and unused folder of a command. Work that fails at once leaves nothing."""
    folder = hydra_folder()
    try:
        config = job_config(composed)
        folder.require_unused()
        before = set(folder.path.iterdir())
        try:
            yield config, folder
        finally:
            if set(folder.path.iterdir()) != before:
                folder.write_config(config)
    finally:
        remove_if_empty(folder)
