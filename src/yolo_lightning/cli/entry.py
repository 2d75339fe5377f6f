"""From a command line to a command's task, and from its errors to one message."""

import os
import secrets
import sys
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NoReturn

from hydra._internal.hydra import Hydra
from hydra._internal.utils import _run_hydra, create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.errors import HydraException
from hydra.types import RunMode
from hydra.version import setbase
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import OmegaConfBaseException

from yolo_lightning.cli.arguments import for_hydra, is_sweep
from yolo_lightning.cli.help import explain, print_help
from yolo_lightning.cli.parser import hydra_parser
from yolo_lightning.cli.sweep import run_sweep
from yolo_lightning.errors import Stopped, UserError
from yolo_lightning.system.allocator import keep_freed_memory
from yolo_lightning.system.launcher import Launcher, exit_now
from yolo_lightning.system.presets import CONF
from yolo_lightning.system.signals import restoring_signals
from yolo_lightning.system.streams import unbreakable_output

Task = Callable[..., dict[str, Any]]  # from a composed config to results


def run_command(name: str, task: Task, arguments: Sequence[str] | None = None) -> None:
    """What a command does that is the whole process."""
    keep_freed_memory()
    with unbreakable_output(), _exit_on_error():
        execute(name, task, sys.argv[1:] if arguments is None else arguments)


def execute(name: str, task: Task, arguments: Sequence[str]) -> dict[str, Any]:
    """Compose `conf/<name>.yaml` with `arguments`, and call `task` once or for each job."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("OPENCV_LOG_LEVEL", "OFF")  # a file it cannot read gets our message
    run_name = f"{datetime.now():%Y-%m-%d_%H-%M-%S}_{secrets.token_hex(2)}"
    OmegaConf.register_new_resolver("run_name", lambda: run_name, replace=True)
    parser = hydra_parser()
    args = parser.parse_intermixed_args(for_hydra(arguments))
    outcomes: list[dict[str, Any] | Exception] = []

    def job(config: DictConfig) -> None:
        try:
            outcomes.append(task(config))
        except Exception as error:  # kept from Hydra, which would add a line of its own
            outcomes.append(error)

    with restoring_signals(), _hydra(name, args.config_dir, args.config_path) as hydra:
        config_name = args.config_name or name
        try:
            sweep = (
                is_sweep(arguments)
                or hydra.get_mode(config_name, args.overrides) == RunMode.MULTIRUN
            )
            if args.help:
                print_help(hydra, name, args.overrides)
            elif args.cfg or args.info or args.hydra_help or args.shell_completion:
                GlobalHydra.instance().clear()
                _run_hydra(args, parser, job, str(CONF), name)
            elif sweep and name in ("train", "pretrain"):
                return run_sweep(hydra, name, config_name, task, args.overrides, arguments)
            elif sweep:
                hydra.multirun(config_name, job, args.overrides)
            else:
                hydra.run(config_name, job, args.overrides)
            results = [_raised(each) for each in outcomes]
        except (HydraException, OmegaConfBaseException) as error:
            raise UserError(explain(error, hydra, name, args.overrides)) from error
    return {"runs": results} if sweep else next(iter(results), {})


def _raised(outcome: dict[str, Any] | Exception) -> dict[str, Any]:
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


@contextmanager
def _hydra(name: str, *folders: str | None) -> Iterator[Hydra]:
    """`hydra.main` reads `sys.argv` and returns nothing, so this does what it does inside."""
    outer, search_path = GlobalHydra.instance().hydra, create_config_search_path(str(CONF))
    for folder in map(Path, filter(None, folders)):
        if not folder.is_dir():
            raise UserError(f"There is no folder of configs {folder}.")
        search_path.append("command-line", f"file://{folder.absolute()}", SearchPathQuery("main"))
    setbase("1.3")
    GlobalHydra.instance().clear()
    try:
        yield Hydra.create_main_hydra2(name, search_path)
    finally:
        GlobalHydra.instance().hydra = outer


@contextmanager
def _exit_on_error() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        _exit(f"Error: {error}")
    except Stopped as stop:
        _exit(stop.exit_status)
    except KeyboardInterrupt:
        _exit(130)
    except Exception as error:
        if isinstance(error, OSError) and error.filename is not None:
            _exit(f"Error: {error.filename}: {error.strerror}.")
        if Launcher.detect():
            _exit(traceback.format_exc())
        raise


def _exit(status: str | int) -> NoReturn:
    if Launcher.detect():
        exit_now(status)
    sys.exit(status)
