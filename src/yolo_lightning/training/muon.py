"""Muon (Jordan et al., 2024) for a head's hidden layers, and AdamW for all other weights.

A new head learns in far fewer steps with it. Torch's own Muon takes no convolutions.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim import AdamW


class Muon(AdamW):
    """Parameter groups with `hidden=True` get Muon's steps, scaled to the size of AdamW's."""

    dtype = torch.float32  # of the orthogonalisation, for which bf16 is exact enough

    def __init__(
        self,
        params: Any,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.99),
        weight_decay: float = 0.05,
        fused: bool | None = None,
    ) -> None:
        super().__init__(params, lr, (betas[0], betas[1]), weight_decay=weight_decay, fused=fused)

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in (group for group in self.param_groups if group.get("hidden")):
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                self._update(weight, group)
                weight.grad = None  # so that AdamW leaves it alone
        super().step()
        return loss

    @torch.no_grad()
    def _update(self, weight: Tensor, group: dict[str, Any]) -> None:
        state, beta, gradient = self.state[weight], group["betas"][0], weight.grad
        assert gradient is not None
        if not state:  # AdamW expects a step count in every state that it loads
            state.update(step=torch.zeros(()), momentum=torch.zeros_like(weight))
        momentum = state["momentum"].mul_(beta).add_(gradient)
        direction = orthogonalised(gradient.add(momentum, alpha=beta).flatten(1).to(self.dtype))
        size = 0.2 * max(direction.shape) ** 0.5
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.add_(direction.reshape_as(weight), alpha=-group["lr"] * size)


def orthogonalised(matrix: Tensor) -> Tensor:
    """With all its singular values near 1, by five Newton-Schulz iterations."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    x = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
