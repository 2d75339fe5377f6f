"""Gradients of depthwise convolutions, rewritten for the shapes that oneDNN's fast kernels miss.

Those take weight gradients up to 3 columns wide, and in bf16 no input gradient with a stride.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.grad import conv2d_input, conv2d_weight

from yolo_lightning.system.hardware import has_onednn

WIDEST = 3


def is_depthwise(layer: nn.Module) -> bool:
    return isinstance(layer, nn.Conv2d) and layer.groups == layer.in_channels > 1


def speed_up_gradients(network: nn.Module) -> None:
    """In place. The weights keep their names, and every value stays the same but for rounding."""
    for layer in network.modules() if has_onednn() else ():
        if type(layer) is nn.Conv2d and is_depthwise(layer) and _is_ordinary(layer):
            layer.__class__ = DepthwiseConv


def _is_ordinary(layer: nn.Conv2d) -> bool:
    side, stride = layer.kernel_size[0], layer.stride[0]
    shape = layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.padding_mode
    expected = (side, side), (stride, stride), (side // 2, side // 2), (1, 1), "zeros"
    slow = side > WIDEST or stride > 1
    return slow and shape == expected and side % 2 == 1 and layer.out_channels == layer.groups


class DepthwiseConv(nn.Conv2d):
    def forward(self, x: Tensor) -> Tensor:
        if x.device.type != "cpu" or not self.training:
            return super().forward(x)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        bias = None if self.bias is None else self.bias.to(dtype)
        return _Depthwise.apply(x.to(dtype), self.weight.to(dtype), bias, self.stride[0])


class _Depthwise(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, stride: int) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.stride = stride
        return nn.functional.conv2d(x, weight, bias, stride, **_geometry(weight))

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        x, weight = ctx.saved_tensors
        arguments = x, weight, gradient, ctx.stride
        for_input, for_weight, for_bias, _ = ctx.needs_input_grad
        return (
            _input_gradient(*arguments) if for_input else None,
            _weight_gradient(*arguments) if for_weight else None,
            gradient.sum((0, 2, 3)) if for_bias else None,
            None,
        )


def _geometry(weight: Tensor) -> dict[str, Any]:
    return {"padding": weight.shape[-1] // 2, "groups": len(weight)}


def _input_gradient(x: Tensor, weight: Tensor, gradient: Tensor, stride: int) -> Tensor:
    if stride == 1 or x.dtype != torch.bfloat16:
        return conv2d_input(x.shape, weight, gradient, stride, **_geometry(weight))
    spread = torch.zeros_like(x)
    spread[..., ::stride, ::stride] = gradient
    return nn.functional.conv2d(spread, weight.flip(2, 3), **_geometry(weight))


def _weight_gradient(x: Tensor, weight: Tensor, gradient: Tensor, stride: int) -> Tensor:
    channels, _, side, _ = weight.shape
    # With one column and padding of its own, oneDNN's bf16 kernel reads beyond the input.
    if side == 1 or (side == WIDEST and x.shape[-1] > 1):
        return conv2d_weight(x, weight.shape, gradient, stride, **_geometry(weight))
    padded, result = nn.functional.pad(x, (side // 2,) * 4), torch.empty_like(weight)
    width = (gradient.shape[-1] - 1) * stride + WIDEST
    for left in range(0, side, WIDEST):
        left = min(left, side - WIDEST)
        strip = padded[..., left : left + width].contiguous(memory_format=torch.channels_last)
        result[..., left : left + WIDEST] = conv2d_weight(
            strip, (channels, 1, side, WIDEST), gradient, stride, groups=channels
        )
    return result
