"""The frame that every figure is drawn in."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text

from yolo_lightning.reporting.fonts import default_font, font_for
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
    """A figure of that size in inches, which is saved as a PNG at the end if `path` is given.

    Users' text should have been through `fonts.legible` or `fonts.class_labels`.
    """
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        drawing = Figure(figsize=(width, height), dpi=110, layout="constrained")
        yield drawing
        if path:
            for text in drawing.findobj(Text):
                font = font_for(text.get_text().replace("\n", ""))
                if font and font != default_font():
                    text.set_fontfamily([_family(default_font()), _family(font)])
            with replacing(path) as file:
                drawing.savefig(file, format="png")


@cache
def _family(font: str) -> str:
    fontManager.addfont(font)  # matplotlib's own list is from the day that it first ran
    return FontProperties(fname=font).get_name()
