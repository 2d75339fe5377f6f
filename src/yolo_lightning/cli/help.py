"""`--help`, and the suggestion for a mistyped key."""

import difflib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import yaml
from hydra._internal.hydra import Hydra
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf

from yolo_lightning.cli.config import UNUSED, top_level
from yolo_lightning.system.addresses import masked
from yolo_lightning.system.components import Config
from yolo_lightning.system.presets import CONF
from yolo_lightning.system.run_folder import flatten

_NOT_DENSE = [
    f"model.{key}"
    for key in ("grid_size", "boxes_per_cell", "bounded", "reach", "trunk.passthrough")
]


def print_help(hydra: Hydra, command: str, overrides: Sequence[str]) -> None:
    settings = yaml.safe_dump(_settings(hydra, command, overrides), sort_keys=False)
    groups = sorted(name for name, is_group in top_level(command).items() if is_group)
    choices = " [group=choice ...]" * bool(groups)
    print(f"Usage: python -m yolo_lightning.{command}{choices} [key=value ...]\n")
    if groups:
        print("== Groups ==")
        for group in groups:
            names = hydra.config_loader.get_group_options(group)
            print(f"{group}: {', '.join(each for each in names if not each.startswith('_'))}")
        print()
    print(f"== Settings ==\n{settings}\nhydra.run.dir=FOLDER chooses the run folder.")


def explain(error: Exception, hydra: Hydra, command: str, overrides: Sequence[str]) -> str:
    """One of Hydra's errors, in a line."""
    message = str(error).split("\nConfig search path")[0].strip()
    for each in overrides:
        message = message.replace(each, masked(each))
    known, typed = (
        set(top_level(command)),
        (each.partition("=")[0].lstrip("+") for each in overrides),
    )
    unknown = [
        each
        for each in typed
        if each not in known and each.isidentifier() and (CONF / each).is_dir()
    ]
    unknown += re.findall(r"^Could not override '(.+?)'", message)
    if not unknown:
        return " ".join(message.split())
    key = unknown[0]
    choices = [each for each in overrides if top_level(command).get(each.partition("=")[0])]
    with suppress(HydraException):
        known |= flatten(
            _settings(hydra, command, [each for each in choices if "," not in each])
        ).keys()
    if "model.dense" in known and key in _NOT_DENSE:
        return f"{key}: model=dense has no use for it. experiment=frozen and the other models do."
    same_end = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
    close = same_end or difflib.get_close_matches(key, known - {key}, n=1)
    hint = f"Did you mean {' or '.join(sorted(close))}? " if close else ""
    return f"There is no setting {key}. {hint}--help lists the settings."


def _settings(hydra: Hydra, command: str, overrides: Sequence[str]) -> Config:
    composed = hydra.compose_config(command, list(overrides), RunMode.RUN)
    settings: Any = OmegaConf.to_container(composed)
    for key in ("hydra", *UNUSED.get(command, ())):
        group, _, name = key.rpartition(".")
        (settings.get(group, {}) if group else settings).pop(name, None)
    return settings
