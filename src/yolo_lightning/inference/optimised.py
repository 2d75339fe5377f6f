"""A network made as fast as PyTorch can run it on the device at hand."""

from contextlib import AbstractContextManager
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.inference.packing import pack
from yolo_lightning.models.folding import fold_norms
from yolo_lightning.models.layers import FullPrecision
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
            pack(network, self.dtype)
        self.network = network
        self.eval()

    def forward(self, images: Tensor) -> AnyPrediction:
        half = self.dtype != torch.float32
        autocast: AbstractContextManager[Any] = torch.autocast(
            images.device.type, self.dtype if half else None, half, cache_enabled=False
        )
        with autocast, true_fp32():
            return self.network(images)
