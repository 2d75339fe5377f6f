"""Which config a run that already exists goes on with."""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import yaml

from yolo_lightning.errors import UntrustedCodeError, UserError
from yolo_lightning.system.components import Config, upgraded
from yolo_lightning.system.presets import CONF
from yolo_lightning.system.run_folder import RunFolder, flatten, is_within

# Where and how a run is carried out, as opposed to what it learns.
CHANGEABLE = (
    "data.root",
    "data.workers",
    "data.download",
    "logger.mode",
    "trainer.accelerator",
    "trainer.devices",
    "trainer.num_nodes",
    "trainer.precision",
)
# Filled in when a run begins, and kept so that its dashboard continues.
IDENTITY = ("logger.id", "logger.name", "logger.group", "resume", "trust_code", "invocation")
# Values of `auto` that belong to the machine, or to the final weights.
_CHOSEN_AFRESH = "trainer.accelerator", "trainer.devices", "metric.nms_iou"


def resumed_run(path: Path, given: Config) -> tuple[Config, RunFolder]:
    """For `resume=`, where `path` is a run folder or a checkpoint in one."""
    folder = RunFolder(path.parents[1] if path.parent.name == "checkpoints" else path)
    if not folder.config.is_file():
        raise UserError(f"resume: {path} is not a run folder: there is no {folder.config}.")
    keys = given["invocation"]["keys"]
    presets = {"experiment", "debug"} & {*keys}  # they may set anything
    config = _continued(
        folder, given, None if presets else keys, (*CHANGEABLE, "trainer.max_epochs")
    )
    if config["trust_code"] is not True and (names := names_outside_code(config)):
        raise UntrustedCodeError(folder.path, names)
    return config, folder


def sweep_job_config(folder: RunFolder, given: Config) -> Config:
    """It needs no `trust_code`, as all that it names must be what the user has just typed."""
    # data.root may well be what is swept, so here another root is another run.
    return _continued(folder, given, None, [key for key in CHANGEABLE if key != "data.root"])


def has_format1_hold_out(config: Config) -> bool:
    """Format 1 held out other images. Its runs keep them, and so must the rest of its sweeps."""
    return "module" not in config or config.get("invocation", {}).get("format1_hold_out", False)


def names_outside_code(config: Config) -> set[str]:
    from yolo_lightning.training.trust import outside_code  # imports torch

    return outside_code(config)


def _continued(
    folder: RunFolder, given: Config, keys: Sequence[str] | None, changeable: Sequence[str]
) -> Config:
    """The folder's config, with what `given` changes under `keys` (None: anywhere)."""
    config = _stored_config(folder, given)
    chosen, old, new = config["invocation"]["chosen"], flatten(config), flatten(given)
    typed = given["invocation"]["keys"]
    # A run drops the options of a trunk or head that the command line replaces.
    replaced = [f"model.{kind}" for kind in ("trunk", "head") if f"model.{kind}.name" in typed]
    dropped = {key for key in new.keys() - old.keys() - {*typed} if is_within(key, replaced)}
    for key in dict.fromkeys([*new, *old]):
        asked = (keys is None or is_within(key, keys)) and not is_within(key, IDENTITY)
        # Format 1's experiments had a number for the overlap.
        was_auto = key in chosen or (key == "metric.nms_iou" and has_format1_hold_out(config))
        same = old.get(key) == new.get(key) or (new.get(key) == "auto" and was_auto)
        if not asked or same or key in dropped:
            continue
        if key not in changeable:
            raise UserError(
                f"{folder.path} holds a run with {key}={old.get(key)}, which cannot become "
                f"{new.get(key)}. Start a new run in another folder; init_from= reuses weights."
            )
        *groups, name = key.split(".")
        reduce(dict.__getitem__, groups, config)[name] = new.get(key)
        chosen[:] = [each for each in chosen if each != key]
    return config


def _stored_config(folder: RunFolder, given: Config) -> Config:
    """As this release would have written it before the run began."""
    config = upgraded(folder.read_config())
    if "trainer" not in config or "invocation" not in config:
        raise UserError(f"{folder.path} does not hold a training.")
    invocation = config["invocation"]
    if (command := invocation["command"]) != given["invocation"]["command"]:
        raise UserError(f"{folder.path} holds a run of {command}, the command that continues it.")
    if has_format1_hold_out(config):
        invocation["format1_hold_out"] = True
    config.setdefault("module", yaml.safe_load((CONF / f"{command}.yaml").read_bytes())["module"])
    config.setdefault("callbacks", {})
    config["trust_code"] = given["trust_code"]  # a folder cannot vouch for itself
    invocation.setdefault("id", config["logger"].get("id"))
    chosen = invocation.setdefault("chosen", [])
    for key in {*_CHOSEN_AFRESH} & {*chosen}:
        chosen.remove(key)
        group, name = key.split(".")
        config[group][name] = "auto"
    return config
