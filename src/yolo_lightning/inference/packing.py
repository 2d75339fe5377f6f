"""Layers with their weights in oneDNN's own layout, which torch's layers redo on every call.

They use private operators of torch. If those are gone or behave otherwise, nothing is packed.
"""

from collections.abc import Callable
from functools import cache, lru_cache, partial
from typing import Any

import torch
from torch import Tensor, nn

from yolo_lightning.models.folding import Activated
from yolo_lightning.models.layers import LEAK, ConvBlock
from yolo_lightning.models.network import Yolo
from yolo_lightning.system.hardware import has_onednn

SMALL_LAYER = 2**18  # weights
KEPT_SHAPES = 8
_FUSED = {nn.Identity: "none", nn.ReLU: "relu", nn.SiLU: "swish", nn.Hardswish: "hardswish"}


class _PackedConv(nn.Module):
    """`shape` is that of a usual input. Any other gives the same values.

    The best layout depends on the shape, and changing it can take longer than a small layer's work.
    So a small layer keeps a copy of its weight for each of the latest shapes.
    """

    def __init__(self, conv: nn.Conv2d, shape: list[int], fused: str, *scalars: float) -> None:
        super().__init__()
        geometry = conv.padding, conv.stride, conv.dilation, conv.groups
        reorder = partial(torch.ops.mkldnn._reorder_convolution_weight, conv.weight, *geometry)
        self.weight_for: Callable[[tuple[int, ...]], Tensor]
        if conv.weight.numel() <= SMALL_LAYER:
            self.weight_for = lru_cache(KEPT_SHAPES)(reorder)
        else:
            weight = reorder(shape)
            self.weight_for = lambda _: weight
        self.operator = torch.ops.mkldnn._convolution_pointwise.default
        self.dtype, self.others = conv.weight.dtype, (conv.bias, *geometry, fused, scalars, "")

    def forward(self, x: Tensor) -> Tensor:
        return self.operator(x.to(self.dtype), self.weight_for((1, *x.shape[1:])), *self.others)


class _PackedLinear(nn.Module):
    """For one image this is all reading of weights, which the layout makes 3× as fast."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self.weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight, 1)
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype)
        return torch.ops.mkldnn._linear_pointwise(x, self.weight, self.bias, "none", [], "")


class _Pool(nn.Module):
    """max_pool2d also writes where each maximum was, which is most of its time."""

    def __init__(self, pool: nn.Module) -> None:
        super().__init__()
        self.pool = pool

    def forward(self, x: Tensor) -> Tensor:
        if isinstance(self.pool, nn.Identity) or x.shape[2] % 2 or x.shape[3] % 2:
            return self.pool(x)
        x = torch.maximum(x[:, :, ::2], x[:, :, 1::2])
        return torch.maximum(x[..., ::2], x[..., 1::2])


def pack(network: Yolo, dtype: torch.dtype) -> None:
    """For a network on the CPU, whose norms are folded."""
    if not (has_onednn() and _operators_work(dtype)):
        return
    shapes = _input_shapes(network, dtype)
    for name, layer in list(network.named_modules()):
        if isinstance(layer, ConvBlock):
            conv = _PackedConv(layer.conv, shapes[layer.conv], "leaky_relu", LEAK)
            network.set_submodule(name, nn.Sequential(conv, _Pool(layer.pool)))
        elif isinstance(layer, Activated) and layer.conv in shapes:
            fused = _FUSED.get(type(layer.activation))
            conv = _PackedConv(layer.conv, shapes[layer.conv], fused or "none")
            network.set_submodule(name, conv if fused else nn.Sequential(conv, layer.activation))
        elif type(layer) is nn.Linear and name.startswith("head.") and dtype == torch.bfloat16:
            network.set_submodule(name, _PackedLinear(layer))


def _input_shapes(network: Yolo, dtype: torch.dtype) -> dict[nn.Module, list[int]]:
    """Of each convolution that can be packed, for one image of the network's own size."""
    shapes, scale = {}, network.architecture.image_size / network.probe_side

    def note(layer: nn.Module, inputs: Any) -> None:
        _, channels, *sides = inputs[0].shape
        shapes[layer] = [1, channels, *(max(side, round(side * scale)) for side in sides)]

    hooks = [
        block.conv.register_forward_pre_hook(note)
        for block in network.modules()
        if isinstance(block, ConvBlock | Activated)
        and block.conv.padding_mode == "zeros"
        and not isinstance(block.conv.padding, str)
    ]
    with torch.autocast("cpu", torch.bfloat16, dtype == torch.bfloat16):
        network(network.blank())
    for hook in hooks:
        hook.remove()
    return shapes


@cache
@torch.no_grad()
def _operators_work(dtype: torch.dtype) -> bool:
    with torch.random.fork_rng([]):
        conv, linear = nn.Conv2d(8, 8, 3, dtype=dtype), nn.Linear(4, 4, dtype=dtype)
        x = torch.randn(1, 8, 4, 4, dtype=dtype).to(memory_format=torch.channels_last)
    try:
        pairs = [(_PackedConv(conv, [*x.shape], "relu")(x), conv(x).relu())]
        if dtype == torch.bfloat16:
            pairs.append((_PackedLinear(linear)(x[0, 0]), linear(x[0, 0])))
        return all(torch.allclose(ours, torchs, atol=0.1) for ours, torchs in pairs)
    except (AttributeError, RuntimeError, TypeError):
        return False
