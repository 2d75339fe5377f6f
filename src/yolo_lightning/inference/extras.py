"""Importing the optional runtimes, with their telemetry off."""

import os
import sys
from importlib import import_module
from typing import Any

from yolo_lightning.errors import UserError

_EXTRAS = {"openvino": "openvino", "nncf": "openvino"}


def require(module: str) -> Any:
    # Both report to their makers by default, from the moment that they are imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        extra = _EXTRAS.get(module, "onnx")
        raise UserError(
            f"This needs {module}, which is not installed. In the project's folder, run:\n"
            f'  pip install ".[{extra}]"'
        ) from error
