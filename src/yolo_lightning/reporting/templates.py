"""HTML pages that need no other file, and in which users' text stays text."""

import base64
from typing import Any

import jinja2

from yolo_lightning.reporting.terminal import cell


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["cell"] = cell
    return environment.get_template(template).render(values)


def embedded(content: bytes, kind: str) -> str:
    """An image's bytes as the `src` of an `img`."""
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
