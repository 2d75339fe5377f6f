"""Objects from their descriptions in a config: `{_target_: import.path, argument: value, ...}`."""

import pkgutil
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote

from hydra.errors import InstantiationException
from hydra.utils import instantiate
from pydantic import ValidationError

from yolo_lightning.errors import UserError, naming_settings

Config = dict[str, Any]

# Classes that stored configs, and users' copies of ours, name by an earlier path.
MOVED = {
    "yolo_lightning.loss.PaperLoss": "yolo_lightning.losses.paper.PaperLoss",
    "yolo_lightning.iou_loss.IouLoss": "yolo_lightning.losses.iou.IouLoss",
    "yolo_lightning.training.dashboard.Dashboard": (
        "yolo_lightning.training.loggers.dashboard.Dashboard"
    ),
    "yolo_lightning.training.recipe.ModelSettings": None,  # `model` is plain settings now
}


def build(config: Mapping[str, Any], key: str) -> Any:
    """The object that `config[key]` describes. Errors name the key."""
    if not isinstance(config[key], dict | list):
        return config[key]
    try:
        return instantiate(_literal(upgraded(config[key])), _convert_="all")
    except InstantiationException as error:
        cause = error.__cause__ or error
        if isinstance(cause, ValidationError):
            with naming_settings(key):
                raise cause from None
        raise UserError(f"{key}: {' '.join(str(cause).splitlines())}") from error


def locate(path: str, key: str = "_target_") -> Any:
    """What an import path names."""
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"{key}: cannot import {path}: {error}.") from error


def upgraded(config: Any) -> Any:
    """With today's paths for the classes that have moved."""
    if isinstance(config, list):
        return [upgraded(each) for each in config]
    if not isinstance(config, dict):
        return config
    result = {key: upgraded(value) for key, value in config.items()}
    if (target := str(config.get("_target_"))) in MOVED:
        result["_target_"] = MOVED[target]
        if MOVED[target] is None:
            del result["_target_"]
    return result


def _literal(config: Any) -> Any:
    """The config is resolved already, and `instantiate` would resolve it again."""
    if isinstance(config, dict):
        return {key: _literal(value) for key, value in config.items()}
    if isinstance(config, list | tuple):
        return [_literal(each) for each in config]
    if isinstance(config, str) and "${" in config:  # escaping would not do: it resolves twice
        text = quote(config, errors="surrogatepass")
        return {"_target_": "urllib.parse.unquote", "string": text, "errors": "surrogatepass"}
    return config
