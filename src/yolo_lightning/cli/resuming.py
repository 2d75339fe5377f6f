"""Which config a run that already exists goes on with."""

from collections.abc import Sequence
from copy import deepcopy
from functools import reduce
from pathlib import Path

from yolo_lightning.cli.config import Config
from yolo_lightning.errors import UserError
from yolo_lightning.system.run_folder import RunFolder, flatten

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
IDENTITY = ("logger.id", "logger.name", "logger.group", "resume", "invocation")


def find_run(path: Path) -> RunFolder:
    """The run that `path` is, or is a checkpoint of."""
    folder = RunFolder(path.parents[1] if path.parent.name == "checkpoints" else path)
    if not folder.config.is_file():
        raise UserError(f"resume: {path} is not a run folder: there is no {folder.config}.")
    return folder


def continued_config(
    folder: RunFolder, given: Config, keys: Sequence[str] | None, changeable: Sequence[str]
) -> Config:
    """The folder's config, with what `given` changes under `keys` (None: anywhere)."""
    saved = folder.read_config()
    if "trainer" not in saved:
        raise UserError(f"{folder.path} does not hold a training.")
    if (command := saved["invocation"]["command"]) != given["invocation"]["command"]:
        raise UserError(f"{folder.path} holds a run of {command}, the command that continues it.")
    config, old, new = deepcopy(saved), flatten(saved), flatten(given)
    if keys is not None and "experiment" in keys:
        keys = None  # it may set anything
    for key in dict.fromkeys([*new, *old]):
        asked = keys is None or any(f"{key}.".startswith(f"{each}.") for each in keys)
        if not asked or key.startswith(IDENTITY) or old.get(key) == new.get(key):
            continue
        if key not in changeable:
            raise UserError(
                f"{folder.path} holds a run with {key}={old.get(key)}, which cannot become "
                f"{new.get(key)}. Start a new run in another folder; init_from= reuses weights."
            )
        *groups, name = key.split(".")
        reduce(dict.__getitem__, groups, config)[name] = new.get(key)
    return config
