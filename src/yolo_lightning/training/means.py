"""Running means that stay on the device until they are asked for."""

import torch
import torch.distributed as dist
from torch import Tensor


def from_all_processes[T](mine: T) -> list[T]:
    if not dist.is_initialized():
        return [mine]
    shares = [mine] * dist.get_world_size()
    dist.all_gather_object(shares, mine)
    return shares


class Means:
    """Means of named values over images, exact however unevenly processes share the images."""

    def __init__(self) -> None:
        self.sums: dict[str, Tensor] = {}
        self.images = 0

    def add(self, means: dict[str, Tensor], images: int) -> None:
        for name, mean in means.items():
            self.sums[name] = self.sums.get(name, 0) + mean.detach() * images
        self.images += images

    def pop_own(self) -> tuple[dict[str, Tensor], int]:
        """This process's means since the last call, on the device, and its number of images."""
        sums, images, self.sums, self.images = self.sums, self.images, {}, 0
        return {name: total / images for name, total in sums.items()}, images

    def pop(self) -> dict[str, float]:
        """The means over all processes since the last call, which all of them must make."""
        return self.pop_counted()[0]

    def pop_counted(self) -> tuple[dict[str, float], int]:
        """Likewise, with the number of images."""
        values = torch.stack(list(self.sums.values())).tolist() if self.sums else []
        shares = from_all_processes((dict(zip(self.sums, values, strict=True)), self.images))
        self.sums, self.images = {}, 0
        images = sum(count for _, count in shares)
        names = dict.fromkeys(name for sums, _ in shares for name in sums)
        totals = {name: sum(sums.get(name, 0) for sums, _ in shares) for name in names}
        return {name: total / images for name, total in totals.items()}, images
