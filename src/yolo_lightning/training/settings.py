"""From the arguments of a module to its network, loss, optimizer and schedule."""

import inspect
import json
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat

from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.parts import outside_parts
from yolo_lightning.models.transfer import transfer
from yolo_lightning.system.components import Config, build, upgraded
from yolo_lightning.system.presets import preset
from yolo_lightning.system.run_folder import model_file

DEFAULTS = {
    "loss": "paper",
    "optimizer": "sgd",
    "schedule": "paper",
    "metric": "default",
    "augment": "paper",
}
UNSAVED = "_unsaved_"  # in place of a description: the name of an object that has none


class ModelSettings(BaseModel):
    """The `model` settings about training. Whatever else is given goes to the `Architecture`."""

    model_config = ConfigDict(frozen=True, extra="allow")

    pretrained: bool = False
    freeze: Annotated[float, Field(ge=0, le=1)] = 0  # a share of the trunk; true is all of it
    freeze_depthwise: bool = False  # its depthwise convolutions too
    trunk_rate: NonNegativeFloat = 1  # its share of the learning rate
    reach: Annotated[float, Field(ge=0, le=4)] = 0  # see `grid.encode`


def model_settings(model: Any, changes: Mapping[str, Any]) -> ModelSettings:
    """`model` is a name in `conf/model/`, its settings, an `Architecture` or a network."""
    if isinstance(model, str):
        model = preset("model", model)
    elif isinstance(model, Architecture | Yolo):
        model = (model.architecture if isinstance(model, Yolo) else model).model_dump()
    settings = upgraded({**model, **changes})
    if settings.pop("cached_views", 0):
        raise UserError("cached_views is an argument of YoloDataModule.")
    with naming_settings("model"):
        return ModelSettings(**settings)


def initial_network(
    model: Any,
    settings: ModelSettings,
    init_from: str | os.PathLike[str] | None,
    trust_code: bool,
) -> tuple[Yolo, str]:
    """The network, and in words what it took from `init_from`."""
    with naming_settings("model"):
        architecture = Architecture(**settings.model_extra or {})
        if isinstance(model, Yolo):
            if init_from or settings.pretrained or architecture != model.architecture:
                raise UserError("model: a network that is built already cannot be changed.")
            return model, ""
        if settings.freeze and not settings.pretrained and not init_from:
            raise UserError(
                "model.freeze would keep random weights. Give some with init_from=, "
                "or set model.freeze=false."
            )
        network = Yolo(architecture, pretrained=settings.pretrained and not init_from)
    if not init_from:
        return network, ""
    # What the user has just named is no one else's code.
    trusted = trust_code or outside_parts(architecture)
    source = load_network(model_file(Path(init_from)), allow_trunk=True, trust_code=trusted)
    try:
        return network, f"init_from {init_from}: {transfer(source, network)}"
    except UserError as error:
        raise UserError(f"init_from {init_from}: {error}") from error


def component(group: str, given: Any) -> tuple[Any, Config]:
    """An object, and its description as plain data.

    `given` is a name in `conf/<group>/`, a description with a `_target_`, changes to the
    default's settings, or the object itself.
    """
    if isinstance(given, str):
        given = preset(group, given)
    if not isinstance(given, Mapping):
        return given, _describe(given)
    if UNSAVED in given:
        raise UserError(f"The checkpoint cannot rebuild {given[UNSAVED]}. Pass it as {group}=.")
    base = {} if "_target_" in given else preset(group, DEFAULTS[group])
    description = upgraded({**base, **given})
    return build({group: description}, group), plain(description) or {UNSAVED: group}


def _describe(thing: Any) -> Config:
    """From the attributes that are named like the arguments of its class."""
    if isinstance(thing, partial) or inspect.isclass(thing) or inspect.isfunction(thing):
        maker: Any = getattr(thing, "func", thing)
        arguments = {"_partial_": True, **getattr(thing, "keywords", {})}
    else:
        maker, parameters = type(thing), inspect.signature(type(thing)).parameters.values()
        named = (each.name for each in parameters if each.kind not in _VARIADIC)
        arguments = {name: getattr(thing, name, ...) for name in named}
    path = f"{maker.__module__}.{maker.__qualname__}"
    whole = "<" not in path and not getattr(thing, "args", ())
    return (plain({"_target_": path, **arguments}) if whole else None) or {UNSAVED: path}


_VARIADIC = inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD


def plain(description: Config) -> Config | None:
    """As JSON's types, or None if it has others."""
    try:
        return json.loads(json.dumps(description))
    except TypeError:
        return None
