"""Exported networks, run by ONNX Runtime or OpenVINO."""

import json
import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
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
# Up to this many weights, OpenVINO is far faster if it compiles a network for each shape of input.
SMALL_NETWORK = 5e6
COMPILED_PIXELS = 4e6  # of all the shapes that stay compiled, as each holds its own memory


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
        self.path, self.core = path, require("openvino").Core()
        self.device, self.lock = (device or "cpu").upper(), threading.Lock()
        self.requests: dict[tuple[int, int], Any] = {}  # by shape, the latest last
        verified = verify_checksums(path)
        with self._loading():
            files = (
                [path] if is_utf8(path) else map(Path.read_bytes, (path, path.with_suffix(".bin")))
            )
            model = self.model = self.core.read_model(*files)
            stored = model.has_rt_info(METADATA_KEY) and model.get_rt_info(METADATA_KEY).astype(str)
        self.architecture, self.provenance = _header(stored, path, verified)
        # Pinned threads fight with those that resize the next image.
        self.hints = {"ENABLE_CPU_PINNING": "NO"} if self.device == "CPU" else {}
        if precision := precision or self.provenance.default_precision():
            self.hints["INFERENCE_PRECISION_HINT"] = OPENVINO_TYPES[precision]

        nodes = [(node.get_type_name(), node) for node in model.get_ops()]
        weights = sum(math.prod(node.shape) for kind, node in nodes if kind == "Constant")
        self.any_shape = self.architecture.dense and weights > SMALL_NETWORK
        compiled = self._request(*2 * [self.architecture.image_size]).get_compiled_model()
        quantised = any(kind == "FakeQuantize" for kind, _ in nodes)
        self.precision = "int8" if quantised else _computed_in(compiled, precision)

    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self.lock:
            request = self._request(*images.shape[1:3])
            results = [request.infer(image[None], share_inputs=True).to_tuple() for image in images]
        boxes, scores = (
            results[0] if len(results) == 1 else map(np.vstack, zip(*results, strict=True))
        )
        return boxes, scores

    def _request(self, height: int, width: int) -> Any:
        shape = (-1, -1) if self.any_shape else (height, width)
        if (request := self.requests.pop(shape, None)) is None:
            while self.requests and sum(map(math.prod, [shape, *self.requests])) > COMPILED_PIXELS:
                del self.requests[next(iter(self.requests))]
            with self._loading():
                self.model.reshape([1, *shape, 3])
                compiled = self.core.compile_model(self.model, self.device, self.hints)
                request = compiled.create_infer_request()
        self.requests[shape] = request
        return request

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise UserError(f"{self.path}: OpenVINO cannot load this: {error}") from error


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
