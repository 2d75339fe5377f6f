"""A model's outputs, loss and gradients as training computes them, against plain torch on the CPU.

Both sides are in fp32. The plain side has the default memory layout and none of our own gradients.
"""

from copy import deepcopy

import numpy as np
import torch
import yaml
from torch import Tensor

from yolo_lightning import YoloModule
from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.models.depthwise import speed_up_gradients
from yolo_lightning.models.pooling import MaxPool
from yolo_lightning.system.hardware import best_layout, true_fp32
from yolo_lightning.system.presets import CONF, preset

SIDE, IMAGES = 128, 4
# Rounding tips the odd activation or maximum the other way, which gradients feel most.
LIMITS = {"outputs": 1e-3, "loss": 1e-4, "gradients": 0.05}


def shipped_models() -> dict[str, dict]:
    """The arguments of `YoloModule` for each."""
    names = sorted(path.stem for path in (CONF / "model").glob("[!_]*.yaml"))
    models = {name: {"model": name} for name in names}
    models["convolutional"]["loss"] = "iou"
    small = yaml.safe_load((CONF / "experiment/realtime.yaml").read_text())["model"]
    dense = preset("model", "dense")
    parts = {part: dense[part] | small[part] for part in ("trunk", "head")}
    return models | {"realtime": {"model": "dense", **parts}}


def differences(arguments: dict, device: torch.device) -> dict[str, float]:
    """Relative to the plain values. For the gradients, that of the worst layer."""
    torch.manual_seed(0)
    data = Shapes(train_images=IMAGES, val_images=1, test_images=1).load()
    module = YoloModule(
        classes=data.classes, image_size=SIDE, pretrained=False, dropout=0, **arguments
    )
    batches = BatchDataset(data.splits["train"], SIDE, module.encode, dense=module.dense)
    batch, plain = batches[BatchPlan(list(range(IMAGES)))], module.network
    for name, weight in plain.named_parameters():
        if name.endswith("gamma") or not weight.any():  # or whole branches start switched off
            weight.data.uniform_(0.05, 0.15)
    ours = deepcopy(plain).to(device, memory_format=best_layout(device))
    speed_up_gradients(ours)
    for layer in plain.to(memory_format=torch.contiguous_format).modules():
        if isinstance(layer, MaxPool):
            layer.eval()
    plain.trunk.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())

    with true_fp32():
        wanted, found = plain(batch.images), ours(batch.images.to(device))
        # Both losses get the same outputs, or a near tie might make other cells responsible.
        (loss, pulls), (our_loss, our_pulls) = (
            _loss(module.loss, wanted, batch.targets, each) for each in ("cpu", device)
        )
        torch.autograd.backward(wanted, pulls)
        torch.autograd.backward(found, our_pulls)
    return {
        "outputs": _worst(zip(found, wanted, strict=True)),
        "loss": _worst([(our_loss, loss)]),
        "gradients": _worst_gradient(ours, plain),
    }


def _worst_gradient(ours: torch.nn.Module, plain: torch.nn.Module) -> float:
    pairs = zip(ours.parameters(), plain.parameters(), strict=True)
    return _worst((a.grad, b.grad) for a, b in pairs if b.grad is not None and b.ndim > 1)


def _loss(loss, prediction, targets: Tensor, device) -> tuple[Tensor, tuple[Tensor, ...]]:
    """Its value, and its gradient for each of the outputs."""
    outputs = [each.detach().to(device).requires_grad_() for each in prediction]
    total = sum(loss(type(prediction)(*outputs), targets.to(device)).values())
    return total, torch.autograd.grad(total, outputs)


@torch.no_grad()
def _worst(pairs) -> float:
    # NumPy's maximum keeps a NaN, which then fails every limit.
    pairs = [(a.cpu(), b.cpu()) for a, b in pairs]
    return float(np.max([(a - b).norm() / b.norm().clamp(min=1e-30) for a, b in pairs]))
