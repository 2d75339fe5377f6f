"""A network made as fast as PyTorch can run it on the device at hand."""

import platform
from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.models.folding import fold_norms
from yolo_lightning.models.layers import LEAK, ConvBlock, FullPrecision
from yolo_lightning.models.network import AnyPrediction, Yolo
from yolo_lightning.system.hardware import best_dtype, best_layout, true_fp32

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Optimised(nn.Module):
    """What `Detector` runs, and so what a run's final score is taken with.

    It takes `network` over, and changes it.
    """

    def __init__(self, network: Yolo, device: torch.device, precision: str | None = None) -> None:
        super().__init__()
        self.architecture, self.provenance = network.architecture, network.provenance
        precision = precision or self.provenance.default_precision()
        self.dtype = DTYPES[precision] if precision else best_dtype(device)
        self.precision = next(name for name in DTYPES if DTYPES[name] == self.dtype)

        fold_norms(network)
        network.requires_grad_(False)
        network.to(device, memory_format=best_layout(device))  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear) and not isinstance(layer, FullPrecision):
                layer.to(self.dtype)  # once, where autocast would on every call
        if device.type == "cpu" and self.dtype == best_dtype(device):
            _pack(network)
        self.network = network
        self.eval()

    def forward(self, images: Tensor) -> AnyPrediction:
        half = self.dtype != torch.float32
        autocast: AbstractContextManager[Any] = torch.autocast(
            images.device.type, self.dtype if half else None, half, cache_enabled=False
        )
        with autocast, true_fp32():
            return self.network(images)


class _PackedBlock(nn.Module):
    """A folded `ConvBlock` in oneDNN's own weight layout, which a Conv2d redoes on every call."""

    def __init__(self, block: ConvBlock, input_shape: torch.Size) -> None:
        super().__init__()
        conv = block.conv
        self.geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(
            conv.weight, *self.geometry, input_shape
        )
        self.bias, self.pool = conv.bias, block.pool

    def forward(self, x: Tensor) -> Tensor:
        x = torch.ops.mkldnn._convolution_pointwise(
            x.to(self.weight.dtype),
            self.weight,
            self.bias,
            *self.geometry,
            "leaky_relu",
            [LEAK],
            "",
        )
        if isinstance(self.pool, nn.Identity) or x.shape[2] % 2 or x.shape[3] % 2:
            return self.pool(x)
        # max_pool2d also writes where each maximum was, which is most of its time.
        x = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
        return torch.maximum(x[..., ::2], x[..., 1::2])


class _PackedLinear(nn.Module):
    """Likewise. For one image this is all reading of weights, which the layout makes 3× as fast."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight, self.bias = (
            torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1),
            layer.bias,
        )

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


def _pack(network: Yolo) -> None:
    # These are private operators, which have been checked against torch's own on x86 alone.
    if not torch.backends.mkldnn.is_available() or platform.machine() not in ("x86_64", "AMD64"):
        return
    shapes: dict[nn.Module, torch.Size] = {}
    blocks = {name: each for name, each in network.named_modules() if isinstance(each, ConvBlock)}
    for block in blocks.values():
        block.register_forward_pre_hook(lambda self, inputs: shapes.update({self: inputs[0].shape}))
    dtype = best_dtype(torch.device("cpu"))
    with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):
        network(network.blank())
    for name, block in blocks.items():
        network.set_submodule(name, _PackedBlock(block, shapes[block]))
    for name, layer in list(network.head.named_modules()):
        if type(layer) is nn.Linear and dtype == torch.bfloat16:
            network.head.set_submodule(name, _PackedLinear(layer))
