"""The names of the folders of a sweep's jobs."""

import hashlib
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf


def register_job_names(arguments: Sequence[str]) -> None:
    """Make `${job_name:}` the swept settings of a job, such as `lambda_coord-5_seed-1`."""

    def resolver(_root_: DictConfig) -> str:
        params = _root_.hydra.sweeper.get("params") or {}
        swept = _swept_keys([*arguments, *(f"{key}={value}" for key, value in params.items())])
        overrides: Any = OmegaConf.to_container(_root_.hydra.overrides.task)
        chosen = [each.split("=", 1) for each in overrides if "=" in each]
        return job_name({key: value for key, value in chosen if key.lstrip("+") in swept})

    OmegaConf.register_new_resolver("job_name", resolver, replace=True)


def job_name(settings: dict[str, str]) -> str:
    """The same for the same settings in any order, and safe as one part of a path."""
    values = {key.lstrip("+"): value.strip("'") for key, value in settings.items()}
    ends = [key.rpartition(".")[2] for key in values]
    parts = [
        f"{end if ends.count(end) == 1 else key}-{values[key]}"
        for key, end in zip(values, ends, strict=True)
    ]
    name = "_".join(sorted(parts)) or "run"
    safe = re.sub(r"[^\w.+-]+", "-", name)[-100:].strip("-.")
    return name if safe == name else f"{safe}_{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def _swept_keys(overrides: Sequence[str]) -> set[str]:
    parser, keys = OverridesParser.create(), set()
    for text in overrides:
        with suppress(HydraException):  # a flag
            if (override := parser.parse_overrides([text])[0]).is_sweep_override():
                keys.add(override.key_or_group)
    return keys
