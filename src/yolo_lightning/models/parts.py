"""Finding the function that builds a trunk or a head.

A plain name is a module of `models.trunks` or `models.heads`. A name with dots is the import path
of the user's own function, such as `my_project.trunk.build`.
"""

import importlib
import pkgutil
from collections.abc import Callable, Mapping
from typing import Any, Literal

from yolo_lightning.errors import UserError
from yolo_lightning.models import heads, trunks
from yolo_lightning.models.architecture import Architecture

Kind = Literal["trunk", "head"]


def find_builder(kind: Kind, part: Mapping[str, Any]) -> Callable[..., Any]:
    name, package = str(part.get("name")), trunks if kind == "trunk" else heads
    if "." in name:
        try:
            return pkgutil.resolve_name(name)
        except (ImportError, AttributeError, ValueError) as error:
            raise UserError(f"model.{kind}.name: cannot import {name}: {error}.") from error
    known = sorted(module.name for module in pkgutil.iter_modules(package.__path__))
    if name not in known:
        raise UserError(
            f"model.{kind}.name: {package.__name__} has no {name!r}, only {', '.join(known)}. "
            "A function of your own is named like my.module.build."
        )
    return importlib.import_module(f"{package.__name__}.{name}").build


def outside_parts(architecture: Architecture) -> set[str]:
    """What building the network would import from outside this package."""
    names = (str(part.get("name")) for part in (architecture.trunk, architecture.head))
    return {name for name in names if "." in name}
