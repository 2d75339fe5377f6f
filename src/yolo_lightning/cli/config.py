"""A command's config as plain data, and the objects built from it."""

from pathlib import Path
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue
from pydantic import ValidationError

from yolo_lightning.errors import UserError, naming_settings

Config = dict[str, Any]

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


def build(config: Config, group: str) -> Any:
    """The object that a group's `_target_` describes."""
    try:
        return instantiate(config[group], _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, ValidationError):
            with naming_settings(group):
                raise cause from None
        raise UserError(f"{group}: {cause}") from error
