"""The YAML files in `conf/`, read without Hydra."""

from pathlib import Path
from typing import Any

import yaml

from yolo_lightning.errors import UserError

_PACKAGE = Path(__file__).resolve().parents[1]
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parents[1] / "conf"


def preset(group: str, name: str) -> dict[str, Any]:
    """The settings that `group=name` gives that group on the command line."""
    names = sorted(path.stem for path in (CONF / group).glob("*.yaml"))
    if name not in names:
        shown = ", ".join(each for each in names if not each.startswith("_"))
        raise UserError(f"{group}: {name!r} is not one of {shown}.")
    content = yaml.safe_load((CONF / group / f"{name}.yaml").read_bytes())
    settings: dict[str, Any] = {}
    for base in content.pop("defaults", ()):
        settings |= {} if base == "_self_" else preset(group, base)
    return settings | content.get(group, content)
