"""Writing a network for other runtimes. docs/deployment.md describes the files."""

import json
import logging
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from yolo_lightning.framing import STEP
from yolo_lightning.inference.checksums import add_checksums
from yolo_lightning.inference.extras import require
from yolo_lightning.inference.runtimes import METADATA_KEY
from yolo_lightning.inference.torch_runtime import Decoded
from yolo_lightning.models.checkpoint import header, snapshot, write_checkpoint
from yolo_lightning.models.folding import fold_norms
from yolo_lightning.models.network import Yolo

Calibration = Sequence[np.ndarray]  # resized images, each (1, height, width, 3)


def write_weights(network: Yolo, folder: Path, precision: str, _: Calibration) -> Path:
    checkpoint = snapshot(network)
    if precision == "fp16":
        weights = checkpoint["state_dict"]
        # Not the norms: a variance can pass what fp16 holds.
        weights |= {name: tensor.half() for name, tensor in weights.items() if tensor.ndim > 1}
    write_checkpoint(folder / "model.ckpt", checkpoint)
    return folder / "model.ckpt"


def write_onnx(network: Yolo, folder: Path, precision: str, images: Calibration) -> Path:
    path, example = folder / "model.onnx", network.blank().repeat(2, 1, 1, 1)
    axes: dict[int, object] = {0: "batch"}
    if network.architecture.dense:  # the exporter cannot find out by itself that stages line up
        axes |= {1: STEP * torch.export.Dim("rows"), 2: STEP * torch.export.Dim("columns")}
    fold_norms(network)
    with _quiet():
        program = torch.onnx.export(
            Decoded(network).eval(),
            (example,),
            input_names=["images"],
            output_names=["boxes", "scores"],
            dynamic_shapes=(axes,),
            opset_version=18,
            verbose=False,
        )
        assert program is not None
        # The exporter notes a stack trace, with this machine's paths, on every node.
        for node in program.model.graph.all_nodes():
            node.metadata_props.clear()
        program.model.metadata_props[METADATA_KEY] = json.dumps(header(network))
        program.save(path)
        if precision == "int8":
            _quantise_onnx(path, images)
    add_checksums(path)
    return path


def write_openvino(network: Yolo, folder: Path, precision: str, images: Calibration) -> Path:
    openvino, path = require("openvino"), folder / "model.xml"
    with tempfile.TemporaryDirectory(dir=folder) as place, _quiet():
        model = openvino.Core().read_model(write_onnx(network, Path(place), "fp32", ()))
        if precision == "int8":
            nncf = require("nncf")
            nncf.set_log_level(logging.ERROR)
            # Around layer norms, a few channels are so large that 8 bits lose the rest.
            normed = any(isinstance(each, torch.nn.LayerNorm) for each in network.modules())
            model = nncf.quantize(
                model,
                nncf.Dataset(images),
                preset=nncf.QuantizationPreset.MIXED,  # leaky ReLU's outputs are lopsided
                model_type=nncf.ModelType.TRANSFORMER if normed else None,
                subset_size=len(images),
                ignored_scope=nncf.IgnoredScope(names=_after_last_layer(model), validate=False),
            )
        model.set_rt_info(json.dumps(header(network)), METADATA_KEY)
        try:
            openvino.save_model(model, path, compress_to_fp16=precision == "fp16")
        except RuntimeError as error:  # it does not pass on the system's reason
            raise OSError("OpenVINO could not save it. The disk may be full") from error
    add_checksums(path)
    return path


def _after_last_layer(model: object) -> list[str]:
    """The decoding, where 8 bits would round scores and coordinates to 256 levels."""
    nodes = model.get_ordered_ops()  # type: ignore[attr-defined]
    layers = ("MatMul", "Convolution")
    last = max(index for index, node in enumerate(nodes) if node.get_type_name() in layers)
    return [node.get_friendly_name() for node in nodes[last + 1 :]]


def _quantise_onnx(path: Path, images: Calibration) -> None:
    quantization = require("onnxruntime.quantization")

    class Reader:
        feeds = iter({"images": image} for image in images)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    # In 8 bits, the last layers' outputs would place boxes on a coarse lattice.
    nodes, last = require("onnx").load(path).graph.node, []
    before_a_layer: set[str] = set()
    for node in reversed(nodes):
        feeds_a_layer = not before_a_layer.isdisjoint(node.output)
        if feeds_a_layer or node.op_type in ("Conv", "Gemm"):
            before_a_layer.update(node.input)
        if node.op_type == "Conv" and not feeds_a_layer:
            last.append(node.name)
    # Depthwise layers read channels of very unlike sizes, which cannot share one scale.
    grouped = [n.name for n in nodes if any(a.name == "group" and a.i > 1 for a in n.attribute)]
    quantization.quantize_static(
        path,
        path,
        Reader(),
        op_types_to_quantize=["Conv", "Gemm"],
        nodes_to_exclude=grouped + last,
        per_channel=True,
        activation_type=quantization.QuantType.QUInt8,
        extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
    )


@contextmanager
def _quiet() -> Iterator[None]:
    """The converters talk about their own internals. Comparing the result is the real check."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    finally:
        logging.disable(before)
