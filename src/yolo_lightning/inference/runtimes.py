"""Exported networks, run by ONNX Runtime or OpenVINO."""

import json
import threading
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from yolo_lightning.errors import UserError
from yolo_lightning.inference.checksums import damaged, verify_checksums
from yolo_lightning.inference.extras import require
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import read_header
from yolo_lightning.models.provenance import Provenance
from yolo_lightning.system.names import is_utf8

METADATA_KEY = "yolo_lightning"
OPENVINO_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16"}


class Runtime(Protocol):
    architecture: Architecture
    provenance: Provenance

    @property
    def precision(self) -> str:
        """What it computes in: fp32, bf16, fp16, or int8 if it is quantised."""

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Resized images, uint8 (N, height, width, 3), to what `search.decode` gives."""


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
        verified = verify_checksums(path)
        try:
            model = path if is_utf8(path) else path.read_bytes()
            self.session = onnxruntime.InferenceSession(model, providers=providers)
        except Exception as error:  # its own errors have no common base
            raise UserError(f"{path}: ONNX Runtime cannot load this: {error}") from error
        about = self.session.get_modelmeta()
        stored = about.custom_metadata_map.get(METADATA_KEY)
        self.architecture, self.provenance = _header(stored, path, verified)
        self.precision = "int8" if about.producer_name == "onnx.quantize" else "fp32"

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        boxes, scores = self.session.run(None, {"images": images})
        return boxes, scores


class OpenVinoRuntime:
    """Runs one image at a time: a fixed shape is faster than a batch of a dynamic one."""

    def __init__(self, path: Path, device: str | None, precision: str | None) -> None:
        core = require("openvino").Core()
        verified = verify_checksums(path)
        try:
            files = (
                [path] if is_utf8(path) else map(Path.read_bytes, (path, path.with_suffix(".bin")))
            )
            model = core.read_model(*files)
            stored = model.has_rt_info(METADATA_KEY) and model.get_rt_info(METADATA_KEY).astype(str)
            self.architecture, self.provenance = _header(stored, path, verified)
            side = -1 if self.architecture.dense else self.architecture.image_size
            model.reshape([1, side, side, 3])
            # Pinned threads fight with those that resize the next image.
            hints = {"ENABLE_CPU_PINNING": "NO"} if device in (None, "cpu") else {}
            if precision := precision or self.provenance.default_precision():
                hints["INFERENCE_PRECISION_HINT"] = OPENVINO_TYPES[precision]
            compiled = core.compile_model(model, (device or "cpu").upper(), hints)
            quantised = any(node.get_type_name() == "FakeQuantize" for node in model.get_ops())
            self.precision = "int8" if quantised else _computed_in(compiled, precision)
        except RuntimeError as error:
            raise UserError(f"{path}: OpenVINO cannot load this: {error}") from error
        self.request, self.lock = compiled.create_infer_request(), threading.Lock()
        if not self.architecture.dense:
            self.input = self.request.get_input_tensor().data
            self.out = [tensor.data for tensor in self.request.output_tensors]

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if self.architecture.dense:
            with self.lock:
                results = [self.request.infer(image[None]).to_tuple() for image in images]
            boxes, scores = map(np.concatenate, zip(*results, strict=True))
            return boxes, scores
        boxes, scores = (np.empty((len(images), *each.shape[1:]), np.float32) for each in self.out)
        with self.lock:
            for index, image in enumerate(images):
                self.input[0] = image
                self.request.infer(share_outputs=True)
                boxes[index], scores[index] = self.out[0][0], self.out[1][0]
        return boxes, scores


def _computed_in(compiled: Any, asked: str | None) -> str:
    names = {theirs: ours for ours, theirs in OPENVINO_TYPES.items()}
    try:
        return names[compiled.get_property("INFERENCE_PRECISION_HINT").get_type_name()]
    except (RuntimeError, KeyError):  # not every device says
        return asked or "unknown"


def _header(stored: str | None, path: Path, verified: bool) -> tuple[Architecture, Provenance]:
    try:
        content = json.loads(stored or "{}")
    except ValueError as error:
        raise damaged(path) from error
    header = read_header(content, path)
    if content["format_version"] > 1 and not verified:  # format 1 had no checksums
        raise damaged(path)
    return header
