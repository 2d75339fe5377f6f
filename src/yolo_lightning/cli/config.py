"""A command's config as plain data, without any setting that the command would ignore."""

import re
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue

from yolo_lightning.errors import UserError
from yolo_lightning.system.components import Config, upgraded
from yolo_lightning.system.presets import CONF
from yolo_lightning.system.run_folder import is_within

PATH_KEYS: tuple[str, ...] = (
    "data.root",
    "init_from",
    "resume",
    "checkpoint",
    "detections",
    "rescore",
    "runs",
)
PATH_KEYS += ("teacher", "unlabelled")

_FOR_TRAINING = dict.fromkeys(
    ("trainer", "data.image_size", "data.batch_size", "data.workers"), "it is a setting of training"
)
_OWN_SIZE = {"data.image_size": "a model has its own. image_size= changes it"}
# What a command gets from the groups that it shares with `train`, and why it has no use for it.
UNUSED = {
    "check_data": _FOR_TRAINING,
    **dict.fromkeys(("evaluate", "export"), _FOR_TRAINING | _OWN_SIZE),
    "pretrain": dict.fromkeys(
        (f"model.{key}" for key in ("head", "grid_size", "boxes_per_cell", "dropout")),
        "only the model's trunk is pretrained",
    )
    | dict.fromkeys(("model.calm_start", "model.bounded", "model.reach"), "it is about detection"),
}
# Settings that do something only beside another.
_NEEDS = {
    "evaluate": {
        **dict.fromkeys(
            ("device", "precision", "image_size", "tiles", "metric.min_score"), "checkpoint"
        ),
        "rescore_weight": "rescore",
    }
}


def resolve(config: DictConfig, command: str = "train") -> Config:
    """Paths become absolute, so that a run folder's config holds from any directory."""
    try:
        plain: Any = OmegaConf.to_container(config, resolve=True, throw_on_missing=True)
    except MissingMandatoryValue as error:
        raise UserError(f"{error.full_key} is needed: add {error.full_key}=...") from error
    for key in PATH_KEYS:
        group, _, name = key.rpartition(".")
        settings = plain.get(group, {}) if group else plain
        if settings.get(name) is not None and (command, key) != ("pretrain", "teacher"):
            settings[name] = str(Path(str(settings[name])).expanduser().absolute())
    return upgraded(plain)


def job_config(composed: DictConfig) -> Config:
    """The config of the job that Hydra is running."""
    command, typed = HydraConfig.get().job.name, typed_keys()
    unused = UNUSED.get(command, {})
    for key in typed:
        for each in (each for each in unused if is_within(key, [each])):
            raise UserError(f"{command} does not use {key}: {unused[each]}.")
    # A key of the user's own is fine if other settings are made from it.
    referred = re.findall(r"\$\{(\w+)", str(OmegaConf.to_container(composed)))
    for stray in composed.keys() - {*top_level(command), *unused, *referred}:
        raise UserError(f"There is no setting {stray!s}. --help lists the settings.")
    config = resolve(composed, command)
    for key, needed in _NEEDS.get(command, {}).items():
        if key in typed and config[needed] is None:
            raise UserError(f"{key} does nothing without {needed}=.")
    if "trainer" in unused:
        config.pop("trainer", None)
    return config


def typed_keys() -> list[str]:
    overrides: Any = OmegaConf.to_container(HydraConfig.get().overrides.task)
    return [each.partition("=")[0].lstrip("+~") for each in overrides]


@cache
def top_level(command: str) -> dict[str, bool]:
    """A command's keys, and whether each is a group with choices."""
    content = yaml.safe_load((CONF / f"{command}.yaml").read_bytes())
    groups = [name for each in content.pop("defaults") if isinstance(each, dict) for name in each]
    return dict.fromkeys(content.keys() - {"hydra"}, False) | dict.fromkeys(groups, True)
