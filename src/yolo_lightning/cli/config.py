"""A command's config as plain data."""

from pathlib import Path

from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from yolo_lightning.errors import UserError
from yolo_lightning.system.components import Config

PATH_KEYS = ("data.root", "init_from", "resume", "checkpoint", "detections", "rescore", "runs")


def resolve(config: DictConfig) -> Config:
    """Paths become absolute, so that a run folder's config holds from any directory."""
    config = config.copy()
    for key in PATH_KEYS:
        if (path := OmegaConf.select(config, key)) is not None:
            OmegaConf.update(config, key, str(Path(str(path)).expanduser().absolute()))
    try:
        return OmegaConf.to_container(config, resolve=True, throw_on_missing=True)  # type: ignore
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is needed: add {error.full_key}=...") from error
