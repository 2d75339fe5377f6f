"""An evaluation as one HTML page."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from yolo_lightning.metrics.protocol_names import describe_protocol
from yolo_lightning.reporting.templates import embedded, render
from yolo_lightning.reporting.terminal import class_table

MAX_PICTURES = 48  # of each kind; the folders have them all
MAX_SIDE = 1280


class Picture(NamedTuple):
    path: Path
    image: str  # what the data calls it
    caption: str


def render_evaluation(
    results: dict[str, Any],
    plots: Path,
    worst: Sequence[Picture],
    suspects: Sequence[Picture],
    **texts: Any,
) -> str:
    """With the figures that are in `plots`."""
    names = "precision_recall", "score_curves", "confusion_matrix", "error_types"
    files = {name: plots / f"{name}.png" for name in names}
    return render(
        "evaluation.html",
        results=results,
        protocol=describe_protocol(results["protocol"], results["iou"]),
        table=class_table(results),
        figures={k: embedded(v.read_bytes(), "png") for k, v in files.items() if v.exists()},
        worst=[(each, _small_copy(each.path)) for each in worst[:MAX_PICTURES]],
        suspects=[(each, _small_copy(each.path)) for each in suspects[:MAX_PICTURES]],
        **texts,
    )


def _small_copy(path: Path) -> str:
    with Image.open(path) as picture:
        picture.thumbnail((MAX_SIDE, MAX_SIDE))
        picture.save(content := io.BytesIO(), "JPEG", quality=88)
    return embedded(content.getvalue(), "jpeg")
