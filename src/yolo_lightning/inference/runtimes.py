"""Exported networks, run by ONNX Runtime or OpenVINO."""

import json
import threading
from pathlib import Path
from typing import Protocol

import numpy as np

from yolo_lightning.errors import UserError
from yolo_lightning.inference.extras import require
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import read_header
from yolo_lightning.models.provenance import Provenance

METADATA_KEY = "yolo_lightning"
OPENVINO_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}


class Runtime(Protocol):
    architecture: Architecture
    provenance: Provenance

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Stretched images, uint8 (N, side, side, 3), to what `grid.decode` gives."""


class OnnxRuntime:
    def __init__(self, path: Path, device: str | None, precision: str | None) -> None:
        if precision not in (None, "fp32"):
            raise UserError(f"precision: an ONNX file runs as it was exported, not in {precision}.")
        onnxruntime = require("onnxruntime")
        onnxruntime.disable_telemetry_events()
        cuda = "CUDAExecutionProvider"
        has_cuda = cuda in onnxruntime.get_available_providers()
        if device not in (None, "cpu", *["cuda"] * has_cuda):
            raise UserError(f"device: this onnxruntime cannot run on {device}.")
        providers = [cuda] * (has_cuda and device != "cpu") + ["CPUExecutionProvider"]
        try:
            self.session = onnxruntime.InferenceSession(path, providers=providers)
        except Exception as error:  # its own errors have no common base
            raise UserError(f"{path}: ONNX Runtime cannot load this: {error}") from error
        metadata = self.session.get_modelmeta().custom_metadata_map
        self.architecture, self.provenance = _header(metadata.get(METADATA_KEY), path)

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = self.session.run(None, {"images": images})
        return boxes, scores


class OpenVinoRuntime:
    """Runs one image at a time: a fixed shape is faster than a batch of a dynamic one."""

    def __init__(self, path: Path, device: str | None, precision: str | None) -> None:
        core = require("openvino").Core()
        try:
            model = core.read_model(path)
            stored = model.has_rt_info(METADATA_KEY) and model.get_rt_info(METADATA_KEY).astype(str)
            self.architecture, self.provenance = _header(stored, path)
            side = self.architecture.image_size
            model.reshape([1, side, side, 3])
            # Pinned threads fight with those that resize the next image.
            hints = {"ENABLE_CPU_PINNING": "NO"} if device in (None, "cpu") else {}
            if precision := precision or self.provenance.default_precision():
                hints["INFERENCE_PRECISION_HINT"] = OPENVINO_TYPES[precision]
            compiled = core.compile_model(model, (device or "cpu").upper(), hints)
        except RuntimeError as error:
            raise UserError(f"{path}: OpenVINO cannot load this: {error}") from error
        self.request, self.lock = compiled.create_infer_request(), threading.Lock()
        self.input = self.request.get_input_tensor().data
        self.out = [tensor.data for tensor in self.request.output_tensors]

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = (np.empty((len(images), *each.shape[1:]), np.float32) for each in self.out)
        with self.lock:
            for index, image in enumerate(images):
                self.input[0] = image
                self.request.infer(share_outputs=True)
                boxes[index], scores[index] = self.out[0][0], self.out[1][0]
        return boxes, scores


def _header(stored: str | None, path: Path) -> tuple[Architecture, Provenance]:
    return read_header(json.loads(stored or "{}"), path)
