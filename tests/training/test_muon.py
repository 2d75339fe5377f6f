import pytest
import torch
from torch import nn

from yolo_lightning.training.muon import Muon, orthogonalised


@pytest.mark.parametrize("shape", [(8, 72), (40, 8)])
def test_directions_stay_and_their_sizes_become_alike(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    matrix *= torch.logspace(0, -1, shape[1])
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    sizes = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(sizes, sizes.diag().diag(), atol=1e-4, rtol=0)
    assert 0.65 < sizes.diag().min() <= sizes.diag().max() < 1.25


def test_hidden_weights_step_as_in_torchs_muon_and_others_as_in_adamw():
    torch.manual_seed(0)
    start = torch.randn(8, 4, 3, 3)
    hidden, other, flat, plain = (
        nn.Parameter(each.clone()) for each in (start, start, start.flatten(1), start)
    )
    optimizers = (
        Muon([{"params": [hidden], "hidden": True}, {"params": [other]}], 0.1),
        torch.optim.Muon([flat], 0.1, 0.05, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([plain], 0.1, (0.9, 0.99), weight_decay=0.05),
    )
    for gradient in torch.randn(3, 8, 4, 3, 3):
        for weight in hidden, other, flat, plain:
            weight.grad = gradient.clone().view_as(weight)
        for optimizer in optimizers:
            optimizer.step()
    torch.testing.assert_close(other, plain)
    torch.testing.assert_close(hidden.flatten(1), flat, atol=3e-3, rtol=0)  # torch's is in bf16


def test_bf16_takes_nearly_the_same_step():
    gradient, steps = torch.randn(16, 8, 3, 3, generator=torch.Generator().manual_seed(0)), []
    for dtype in torch.float32, torch.bfloat16:
        weight = nn.Parameter(torch.zeros_like(gradient))
        optimizer = Muon([{"params": [weight], "hidden": True}], 1.0)
        optimizer.dtype, weight.grad = dtype, gradient.clone()
        optimizer.step()
        steps.append(weight.detach())
    assert 0 < (steps[0] - steps[1]).norm() < 0.05 * steps[0].norm()
