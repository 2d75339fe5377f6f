"""One training job: claim its folder, run it here or in new processes, and say how it ended."""

import secrets
import sys
from pathlib import Path
from typing import Any

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from yolo_lightning.cli.claim import claimed
from yolo_lightning.cli.config import job_config, typed_keys
from yolo_lightning.cli.folders import hydra_folder, remove_if_empty
from yolo_lightning.cli.layout import Layout
from yolo_lightning.cli.rank import Task
from yolo_lightning.cli.resuming import resumed_run, sweep_job_config
from yolo_lightning.cli.supervisor import supervise
from yolo_lightning.cli.sweep import Sweep
from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.reporting.terminal import print_score
from yolo_lightning.system.components import Config
from yolo_lightning.system.launcher import Launcher
from yolo_lightning.system.run_folder import RunFolder, validation_score
from yolo_lightning.system.signals import handle_signals, stop_at_once


def run_job(composed: DictConfig, sweep: Sweep | None = None) -> dict[str, Any]:
    """The results, which only the first process of several has."""
    folder = hydra_folder()
    if sweep:
        return _run_sweep_job(composed, folder, sweep)
    try:
        config = _config(composed)
        if resume := config["resume"]:
            remove_if_empty(folder)
            config, folder = resumed_run(Path(resume), config)
        earlier = folder.read_results() if resume else {}
        launcher, layout = Launcher.detect(), Layout.of(config)
        leader = launcher.rank == 0 if launcher else layout.node_rank == 0
        with claimed(folder, config, new=not resume, leader=leader):
            if launcher or layout.world_size == 1:
                handle_signals(stop_at_once)
                from yolo_lightning.workflows.training.run import train  # imports torch

                train(config, folder)
            else:
                supervise(Task(config, str(folder.path)), layout)
    finally:
        remove_if_empty(folder)
    results = folder.read_results() if leader else {}
    if leader:
        _print_results(results, folder, trained_now=results != earlier)
    return results | {"folder": folder.path}


def _run_sweep_job(composed: DictConfig, folder: RunFolder, sweep: Sweep) -> dict[str, Any]:
    """A job's failure is reported and counted, and the sweep goes on."""
    label = f"[{folder.path.name}] "
    sweep.note(f"job-{HydraConfig.get().job.num}", str(folder.path))
    try:
        config, new = _config(composed), not folder.config.exists()
        if Launcher.detect() or config["resume"]:
            raise UserError(
                "A sweep starts its own processes and resumes its own jobs: run it without "
                "torchrun, srun or resume=, and with one task a job. To continue it, run it again "
                "with the same hydra.sweep.dir."
            )
        if "group" in config["logger"]:
            config["logger"]["group"] = config["logger"]["group"] or sweep.folder.name
        if not new:
            config = sweep_job_config(folder, config)
        elif sweep.format1_hold_out:
            config["invocation"]["format1_hold_out"] = True
            if config.get("metric", {}).get("nms_iou") == "auto":
                config["metric"]["nms_iou"] = 0.5  # as in the sweep's earlier jobs
        if folder.read_results():
            print(f"{label}already done", flush=True)
        elif not sweep.stop_signal():
            with claimed(folder, config, new=new, advise=False):
                layout = Layout.of(config, side_by_side=HydraConfig.get().launcher.get("n_jobs", 1))
                supervise(Task(config, str(folder.path), label, layout.slots == 1), layout, sweep)
    except Stopped as stop:
        if sweep.owner is None and not sweep.stop_signal():
            sys.exit(stop.exit_status)  # the cluster stopped it; with a result it would not requeue
    except UserError as error:
        print(f"{label}{error}", file=sys.stderr, flush=True)
        if not isinstance(error, DivergedError):
            sweep.note(f"failed-{folder.path.name}")
    finally:
        remove_if_empty(folder)
    return folder.read_results()


def _config(composed: DictConfig) -> Config:
    if composed.resume and OmegaConf.is_missing(composed.data, "root"):
        composed.data.root = None  # the run has its own
    hydra = HydraConfig.get()
    # What was chosen and typed, which the resolved values no longer show.
    invocation = {
        "command": hydra.job.name,
        "id": secrets.token_hex(6),
        "choices": {k: v for k, v in hydra.runtime.choices.items() if not k.startswith("hydra")},
        "keys": typed_keys(),
        "chosen": [],  # the keys that were `auto`
    }
    return job_config(composed) | {"invocation": invocation}


def _print_results(results: dict[str, Any], folder: RunFolder, trained_now: bool) -> None:
    print_score(results)
    name, chosen_by = validation_score(results)
    if chosen_by is not None and results["split"] != "val":
        print(f"{name} {chosen_by:.4f} on val, which chose the checkpoint")
    if results.get("min_score"):
        print(f"It detects with min_score={results['min_score']:.3g} by default, the best on val.")
    if trained_now and (causes := results.get("diagnosis")):
        print(
            "The model has learnt next to nothing.", *(f"  - {each}" for each in causes), sep="\n"
        )
    print(f"Trained for {results['train_seconds']:.0f} s. Checkpoint: {folder.best}")
