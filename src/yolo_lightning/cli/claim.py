"""Holding a training's folder while a job runs in it."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from yolo_lightning.cli.resuming import names_outside_code
from yolo_lightning.errors import DivergedError, Stopped, UserError
from yolo_lightning.system.components import Config
from yolo_lightning.system.files import write_json
from yolo_lightning.system.run_folder import RunFolder


@contextmanager
def claimed(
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
            if (logger := config["logger"]).get("_target_", "").endswith(".Dashboard"):
                logger["id"] = logger.get("id") or config["invocation"]["id"]
                logger["name"] = logger.get("name") or folder.path.name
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
    results = folder.read_results()
    folder.write_config(config)
    progress_before = _progress(folder)
    name = config["invocation"]["command"]

    def advice() -> str:
        resume, trust = shlex.quote(f"resume={folder.path}"), bool(names_outside_code(config))
        return (
            f"To continue:\n  python -m yolo_lightning.{name} {resume}{' trust_code=true' * trust}"
        )

    try:
        yield
        if previous and results and results == folder.read_results():
            folder.write_config(previous)  # the run had ended, and nothing was done
    except (Stopped, KeyboardInterrupt):
        if advise:
            print(f"\nStopped. {advice()}", file=sys.stderr)
        raise
    except DivergedError:
        raise
    except UserError as error:
        if _progress(folder) != progress_before:
            raise UserError(f"{error}\n{advice()}" if advise else error) from error
        if previous:
            folder.write_config(previous)
            if results and not folder.results.exists():
                write_json(folder.results, results)
        else:
            folder.config.unlink()
        raise


def _progress(folder: RunFolder) -> list[int]:
    return [path.stat().st_mtime_ns for path in (folder.metrics, folder.last) if path.exists()]
