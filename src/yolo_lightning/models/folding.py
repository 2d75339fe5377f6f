"""Merging batch norms, as they act at test time, into the convolutions before them."""

from collections import Counter
from typing import Any

from torch import Tensor, fx, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval
from torchvision.ops import Conv2dNormActivation

from yolo_lightning.models.layers import ConvBlock
from yolo_lightning.models.network import Yolo


def fold_blocks(network: Yolo) -> None:
    """Leaves the layers that `batch_norm=false` would have built."""
    for block in network.eval().modules():
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()


class Activated(nn.Module):
    """A convolution with the activation that follows it, which a runtime may fuse."""

    def __init__(self, conv: nn.Conv2d, activation: nn.Module) -> None:
        super().__init__()
        self.conv, self.activation = conv, activation

    def forward(self, x: Tensor) -> Tensor:
        return self.activation(self.conv(x))


def fold_norms(network: Yolo) -> None:
    """Those inside a timm trunk too. The result is for running, not for saving or training."""
    fold_blocks(network)
    for name, block in list(network.head.named_modules()):
        if isinstance(block, Conv2dNormActivation) and nn.BatchNorm2d in map(type, block):
            network.head.set_submodule(name, _folded(*block.children()))
    for part in network.trunk:
        for conv_name, norm_name in _pairs(part):
            conv, norm = part.get_submodule(conv_name), part.get_submodule(norm_name)
            activation = getattr(norm, "act", None)  # timm keeps it inside the norm
            part.set_submodule(conv_name, _folded(conv, norm, activation))
            part.set_submodule(norm_name, nn.Identity())


def _folded(conv: Any, norm: Any, activation: nn.Module | None = None) -> Activated:
    return Activated(fuse_conv_bn_eval(conv, norm), activation or nn.Identity())


def _is_norm(layer: nn.Module) -> bool:
    kind = type(layer)
    timms = (kind.__module__, kind.__name__) == ("timm.layers.norm_act", "BatchNormAct2d")
    return (timms or kind is nn.BatchNorm2d) and layer.running_mean is not None


class _Tracer(fx.Tracer):
    def is_leaf_module(self, layer: nn.Module, name: str) -> bool:
        return _is_norm(layer) or super().is_leaf_module(layer, name)


def _pairs(part: nn.Module) -> list[tuple[str, str]]:
    """The names of each convolution whose output only a batch norm takes, and of that norm."""
    if not any(map(_is_norm, part.modules())):
        return []
    try:
        calls = [node for node in _Tracer().trace(part).nodes if node.op == "call_module"]
    except Exception:  # a trunk that cannot be traced is only a little slower
        return []
    counts = Counter(node.target for node in calls)
    layers = {node: part.get_submodule(node.target) for node in calls if counts[node.target] == 1}
    return [
        (conv.target, norm.target)
        for conv, layer in layers.items()
        if type(layer) is nn.Conv2d and len(conv.users) == 1
        for norm in conv.users
        if norm in layers and _is_norm(layers[norm])
    ]
