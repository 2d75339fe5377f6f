"""Objects from their descriptions in a config: `{_target_: import.path, argument: value, ...}`."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pydantic import ValidationError

from yolo_lightning.errors import UserError, naming_settings

Config = dict[str, Any]

# Classes that stored configs, and users' copies of ours, name by an earlier path.
MOVED = {
    "yolo_lightning.loss.PaperLoss": "yolo_lightning.losses.paper.PaperLoss",
    "yolo_lightning.iou_loss.IouLoss": "yolo_lightning.losses.iou.IouLoss",
}


def build(config: Mapping[str, Any], key: str) -> Any:
    """The object that `config[key]` describes. Errors name the key."""
    try:
        return instantiate(_literal(upgraded(config[key])), _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, ValidationError):
            with naming_settings(key):
                raise cause from None
        raise UserError(f"{key}: {' '.join(str(cause).splitlines())}") from error


def upgraded(config: Any) -> Any:
    """With today's paths for the classes that have moved."""
    if isinstance(config, list):
        return [upgraded(each) for each in config]
    if not isinstance(config, dict):
        return config
    return {
        key: MOVED.get(str(value), value) if key == "_target_" else upgraded(value)
        for key, value in config.items()
    }


def targets(config: Any) -> Iterator[str]:
    """Every `_target_` in a config, however deep."""
    if isinstance(config, Mapping):
        if "_target_" in config:
            yield str(config["_target_"])
        config = list(config.values())
    for each in config if isinstance(config, list | tuple | set) else ():
        yield from targets(each)


def escape_interpolation(text: str) -> str:
    """So that OmegaConf takes `${...}` as it stands."""
    return re.sub(r"(\\*)\$\{", lambda found: found[1] * 2 + "\\${", text)


def _literal(config: Any) -> Any:
    """The config is resolved already, and `instantiate` would resolve it a second time."""
    if isinstance(config, dict):
        return {key: _literal(value) for key, value in config.items()}
    if isinstance(config, list | tuple):
        return [_literal(each) for each in config]
    return escape_interpolation(config) if isinstance(config, str) else config
