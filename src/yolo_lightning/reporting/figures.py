"""The frame that every figure is drawn in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

from yolo_lightning.system.files import replacing

_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a `$` in a name is a dollar sign
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "svg.fonttype": "none",
}


@contextmanager
def figure(width: float, height: float, path: Path | None = None) -> Iterator[Figure]:
    """A figure of that size in inches, which is saved as a PNG at the end if `path` is given."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield drawing
        if path:
            with replacing(path) as file:
                drawing.savefig(file, format="png")
