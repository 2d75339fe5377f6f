"""From the command line to a command's function, and from its errors to one message."""

import difflib
import os
import re
import secrets
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import hydra
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from yolo_lightning.cli.config import PATH_KEYS, Config, resolve
from yolo_lightning.errors import Stopped, UserError
from yolo_lightning.system.run_folder import RunFolder, flatten

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"

_QUOTED_KEYS = (
    *PATH_KEYS,
    "source",
    "data.images",
    "data.names",
    "data.train",
    "data.val",
    "data.test",
    "hydra.run.dir",
    "hydra.sweep.dir",
)


def run_command(name: str, task: Callable[[DictConfig], Any]) -> None:
    """Compose `conf/<name>.yaml` with the command line, and call `task` with it."""
    os.environ["HYDRA_FULL_ERROR"] = "1"  # errors then reach us instead of Hydra's printer
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # a file it cannot read gets our message
    run_name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}"
    OmegaConf.register_new_resolver("run_name", lambda: run_name, replace=True)
    sys.argv[1:] = [quote_path(argument, is_sweep()) for argument in sys.argv[1:]]

    def job(config: DictConfig) -> Any:
        with exit_on_error():  # before Hydra can add a line of its own
            return task(config)

    with exit_on_error():
        try:
            hydra.main(str(CONF), name, version_base="1.3")(job)()
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(_explain(error, name)) from error


@contextmanager
def exit_on_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        if error.filename is None:
            raise
        sys.exit(f"Error: {error.filename}: {error.strerror}.")
    except Stopped as stop:
        sys.exit(stop.exit_status)
    except KeyboardInterrupt:
        sys.exit(130)


def is_sweep() -> bool:
    return not {"-m", "--multirun", "hydra.mode=MULTIRUN"}.isdisjoint(sys.argv)


def hydra_folder() -> RunFolder:
    return RunFolder(Path(HydraConfig.get().runtime.output_dir))


def remove_if_empty(folder: RunFolder) -> None:
    """Hydra makes the folder before anything is known about the run."""
    with suppress(OSError):
        folder.path.rmdir()


@contextmanager
def new_run(composed: DictConfig) -> Iterator[tuple[Config, RunFolder]]:
    """The config and unused folder of a command. Work that fails at once leaves nothing."""
    folder = hydra_folder()
    try:
        config = resolve(composed)
        config.pop("trainer", None)  # a choice of data suggests a run length to train
        folder.require_unused()
        before = set(folder.path.iterdir())
        try:
            yield config, folder
        finally:
            if set(folder.path.iterdir()) != before:
                folder.write_config(config)
    finally:
        remove_if_empty(folder)


def quote_path(argument: str, sweep: bool) -> str:
    """Keep Hydra's grammar off a path's commas, brackets, spaces, `=` and accents."""
    key, _, value = argument.partition("=")
    if key.lstrip("+") not in _QUOTED_KEYS or not value or value[0] in "'\"":
        return argument
    is_list = sweep and "," in value and not key.startswith("hydra.") and not os.path.exists(value)  # noqa: PTH110
    return f"{key}={','.join(map(_quoted, value.split(',') if is_list else [value]))}"


def _quoted(path: str) -> str:
    if path == "null":
        return path
    return QuotedString(os.path.expanduser(path), Quote.single).with_quotes()  # noqa: PTH111


def _explain(error: Exception, name: str) -> str:
    message = str(error).split("\nConfig search path")[0].strip()
    unknown = re.match(r"Could not override '(.+?)'", message)
    if not unknown:
        return message
    key, known = unknown[1], {"experiment"}
    GlobalHydra.instance().clear()
    with hydra.initialize_config_dir(str(CONF), version_base="1.3"):
        groups = [each for each in sys.argv[1:] if (CONF / each.partition("=")[0]).is_dir()]
        config: Any = OmegaConf.to_container(hydra.compose(name, [] if is_sweep() else groups))
    known |= config.keys() | flatten(config).keys()
    same_end = [each for each in known if each.endswith("." + key.rpartition(".")[2])]
    close = same_end or difflib.get_close_matches(key, known, n=1)
    hint = f"Did you mean {' or '.join(sorted(close))}? " if close else ""
    return f"There is no setting {key}. {hint}--help lists the settings."
