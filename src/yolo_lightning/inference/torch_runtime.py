"""A network made as fast as PyTorch can run it on the device at hand."""

import threading

import numpy as np
import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.grid import decode
from yolo_lightning.hardware import best_device, best_dtype, best_layout
from yolo_lightning.models.folding import fold_norms
from yolo_lightning.models.layers import LEAK, ConvBlock
from yolo_lightning.models.network import Yolo

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


class Decoded(nn.Module):
    """A network with its decoding: what is run here, and what is exported."""

    def __init__(self, network: Yolo) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return decode(self.network(images))


class TorchRuntime:
    """Takes `network` over, and changes it."""

    def __init__(self, network: Yolo, device: str | None, precision: str | None) -> None:
        self.architecture = network.architecture
        try:
            self.device = torch.device(device) if device else best_device()
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"device: cannot use {device}: {error}") from error
        self.dtype = DTYPES[precision] if precision else best_dtype(self.device)

        fold_norms(network)
        network.requires_grad_(False)
        network.to(self.device, memory_format=best_layout(self.device))  # type: ignore[call-overload]
        for layer in network.modules():
            if isinstance(layer, nn.Conv2d | nn.Linear):
                layer.to(self.dtype)  # once, where autocast would on every call
        if self.device.type == "cpu" and self.dtype == best_dtype(self.device):
            _pack(network)
        self.model = Decoded(network).eval()
        self.graph: _Graph | None = None
        self.lock = threading.Lock()

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batch = torch.from_numpy(images)
        half = self.dtype != torch.float32
        with self.lock, torch.autocast(self.device.type, self.dtype, half, cache_enabled=False):
            # A GPU computes one image in less time than Python takes to launch the kernels.
            if self.device.type == "cuda" and len(batch) == 1:
                with torch.cuda.device(self.device):
                    self.graph = self.graph or _Graph(self.model, batch.to(self.device))
                    boxes, scores = self.graph(batch)
            else:
                boxes, scores = self.model(batch.to(self.device))
            return boxes.cpu().numpy(), scores.cpu().numpy()


class _Graph:
    """A model's kernels, recorded once for one input shape."""

    def __init__(self, model: nn.Module, example: Tensor) -> None:
        self.input, self.graph = example, torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # libraries set themselves up on first use, which cannot be recorded
                model(example)
        torch.cuda.current_stream().wait_stream(stream)
        with torch.cuda.graph(self.graph):
            self.outputs = model(example)

    def __call__(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        self.input.copy_(batch)
        self.graph.replay()
        return self.outputs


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
    if not torch.backends.mkldnn.is_available():
        return
    shapes: dict[nn.Module, torch.Size] = {}
    blocks = {name: each for name, each in network.named_modules() if isinstance(each, ConvBlock)}
    for block in blocks.values():
        block.register_forward_pre_hook(lambda self, inputs: shapes.update({self: inputs[0].shape}))
    side, dtype = network.architecture.image_size, best_dtype(torch.device("cpu"))
    with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):
        network(torch.zeros(1, side, side, 3, dtype=torch.uint8))
    for name, block in blocks.items():
        network.set_submodule(name, _PackedBlock(block, shapes[block]))
    for name, layer in list(network.head.named_modules()):
        if isinstance(layer, nn.Linear) and dtype == torch.bfloat16:
            network.head.set_submodule(name, _PackedLinear(layer))
