"""A 2×2 max-pool that does not keep its input, which is a gigabyte of YOLO's batch of 64."""

from typing import Any

import torch
from torch import Tensor, nn

_WINDOW = [2, 2], [2, 2], [0, 0], [1, 1], True  # kernel, stride, padding, dilation, ceil_mode


class MaxPool(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        # On other devices the backward kernel may read the input: Apple's finds the maxima again.
        lean = self.training and x.device.type == "cpu"
        return _Pool.apply(x) if lean else torch.max_pool2d(x, *_WINDOW)


class _Pool(torch.autograd.Function):
    """torch's own CPU kernels. The backward one takes the input only for its shape and layout."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        pooled, places = torch.ops.aten.max_pool2d_with_indices(x, *_WINDOW)
        ctx.save_for_backward(places)
        ctx.layout = x.shape, x.stride()
        return pooled

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        blank, (places,) = gradient.new_empty_strided(*ctx.layout), ctx.saved_tensors
        return torch.ops.aten.max_pool2d_with_indices_backward(gradient, blank, *_WINDOW, places)
