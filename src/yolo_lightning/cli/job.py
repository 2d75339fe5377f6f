"""One training job: claim its folder, run it here or in new processes, and say how it ended."""

import secrets
import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from yolo_lightning.cli.config import Config, resolve
from yolo_lightning.cli.control import Control
from yolo_lightning.cli.entry import hydra_folder, remove_if_empty
from yolo_lightning.cli.layout import Layout
from yolo_lightning.cli.rank import Task, run_rank
from yolo_lightning.cli.resuming import CHANGEABLE, continued_config, find_run
from yolo_lightning.cli.supervisor import supervise
from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.reporting.terminal import print_score
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.system.run_folder import RunFolder


def run_job(composed: DictConfig) -> float | None:
    """Returns the validation score, for sweepers that search."""
    folder = hydra_folder()
    try:
        if composed.resume and OmegaConf.is_missing(composed.data, "root"):
            composed.data.root = None  # the run has its own
        return _run_job(resolve(composed), folder)
    finally:
        remove_if_empty(folder)


def _run_job(config: Config, folder: RunFolder) -> float | None:
    hydra = HydraConfig.get()
    # What was chosen and typed, which the resolved values no longer show.
    config["invocation"] = {
        "command": hydra.job.config_name,
        "choices": {k: v for k, v in hydra.runtime.choices.items() if not k.startswith("hydra")},
        "keys": [each.partition("=")[0].lstrip("+~") for each in hydra.overrides.task],
    }
    if hydra.mode == RunMode.MULTIRUN:
        return _sweep_job(config, folder)
    return _single_run(config, folder)


def _single_run(config: Config, folder: RunFolder) -> float | None:
    if resume := config["resume"]:
        remove_if_empty(folder)
        folder = find_run(Path(resume))
        keys = config["invocation"]["keys"]
        config = continued_config(folder, config, keys, (*CHANGEABLE, "trainer.max_epochs"))

    launcher, layout = Launcher.detect(), Layout.of(config)
    leader = launcher.rank == 0 if launcher else layout.node_rank == 0
    earlier = folder.read_results() if resume else {}
    wanted = "finished", config["trainer"]["max_epochs"]
    if (earlier.get("status"), earlier.get("max_epochs")) != wanted:
        with _claimed(folder, config, new=not resume, leader=leader):
            if launcher or layout.world_size == 1:
                run_rank(Task(config, str(folder.path)))
            else:
                supervise(Task(config, str(folder.path)), layout)
    if not leader:
        return None
    results = folder.read_results()
    print_score(results)
    if (chosen_by := _val_score(results)) is not None and results["split"] != "val":
        name = "mAP" if "map" in results else "top-1"
        print(f"{name} {chosen_by:.4f} on val, which chose the checkpoint")
    print(f"Trained for {results['train_seconds']:.0f} s. Checkpoint: {folder.best}")
    return chosen_by


def _sweep_job(config: Config, folder: RunFolder) -> float | None:
    """A job's failure is reported and counted, and the sweep goes on."""
    if Launcher.detect() or config["resume"]:
        raise UserError(
            "A sweep starts its own processes and resumes its own jobs: run it without torchrun, "
            "srun or resume=, and continue it by running it again with the same hydra.sweep.dir."
        )
    hydra, control = HydraConfig.get(), Control.current()
    label = f"[{folder.path.name}] "
    control.note_sweep(Path(hydra.sweep.dir).absolute())
    config["logger"]["group"] = config["logger"]["group"] or Path(hydra.sweep.dir).absolute().name
    try:
        new = not folder.config.exists()
        if not new:
            # data.root may well be what is swept, so here another root is another run.
            changeable = [key for key in CHANGEABLE if key != "data.root"]
            config = continued_config(folder, config, None, changeable)
        if folder.read_results():
            print(f"{label}already done", flush=True)
        elif not control.stop_signal():
            with _claimed(folder, config, new=new, advise=False):
                layout = Layout.of(config, side_by_side=hydra.launcher.get("n_jobs", 1))
                supervise(Task(config, str(folder.path), label, layout.slots == 1), layout)
    except Stopped:
        pass
    except UserError as error:
        print(f"{label}{error}", file=sys.stderr, flush=True)
        if not isinstance(error, DivergedError):
            control.note_failure(folder.path.name)
    return _val_score(folder.read_results())


def _val_score(results: dict[str, Any]) -> float | None:
    return results.get("val_map", results.get("val_top1"))


@contextmanager
def _claimed(
    folder: RunFolder, config: Config, new: bool, leader: bool = True, advise: bool = True
) -> Iterator[None]:
    """Hold the folder against other processes, with its config on disk from the first moment."""
    if not leader:
        yield
        return
    lock = FileLock(folder.path / ".lock")
    try:
        # A run that was killed holds the lock until its loader workers notice.
        lock.acquire(timeout=0 if new else 10)
    except Timeout:
        raise UserError(f"{folder.path} is in use by a run that is still going.") from None
    try:
        if new:
            folder.require_unused()
            config["logger"]["id"] = config["logger"]["id"] or secrets.token_hex(6)
            config["logger"]["name"] = config["logger"]["name"] or folder.path.name
        with _recording(folder, config, advise):
            yield
    finally:
        with suppress(OSError):  # Windows cannot, and deletes it on release
            Path(lock.lock_file).unlink()
        lock.release()


@contextmanager
def _recording(folder: RunFolder, config: Config, advise: bool) -> Iterator[None]:
    """Put `config` in force, and take it back if it is refused before any work is done."""
    previous = folder.read_config() if folder.config.exists() else None
    folder.write_config(config)
    progress_before = _progress(folder)
    name = config["invocation"]["command"]
    command = f"python -m yolo_lightning.{name} {shlex.quote(f'resume={folder.path}')}"
    try:
        yield
    except (Stopped, KeyboardInterrupt):
        if advise:
            print(f"\nStopped. To continue:\n  {command}", file=sys.stderr)
        raise
    except DivergedError:
        raise
    except UserError as error:
        if _progress(folder) != progress_before:
            raise UserError(f"{error}\nTo continue:\n  {command}" if advise else error) from error
        if previous:
            folder.write_config(previous)
        else:
            folder.config.unlink()
        raise


def _progress(folder: RunFolder) -> list[int]:
    return [path.stat().st_mtime_ns for path in (folder.metrics, folder.last) if path.exists()]
