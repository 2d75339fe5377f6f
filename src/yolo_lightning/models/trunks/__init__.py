"""The part of a network that is pretrained on ImageNet.

Each module here has `build(architecture, pretrained, **options) -> Trunk`, and is chosen by its
file name in `model.trunk.name`.
"""

from torch import nn


class Trunk(nn.Sequential):
    """Normalised images (N, 3, H, W) to features (N, channels, h, w)."""

    # Of RGB values in 0-1. These give the -1 to 1 of the paper's networks.
    mean: tuple[float, ...] = (0.5, 0.5, 0.5)
    std: tuple[float, ...] = (0.5, 0.5, 0.5)

    @classmethod
    def around(cls, module: nn.Module) -> "Trunk":
        """Any module as a trunk, with its own `mean` and `std` if it has them."""
        trunk = cls(module)
        trunk.mean, trunk.std = getattr(module, "mean", cls.mean), getattr(module, "std", cls.std)
        return trunk
