"""What timm's trunks and other people's loaders need under DDP."""

from typing import Any

import torch
from lightning import LightningModule
from lightning.pytorch.plugins import TorchSyncBatchNorm
from torch import nn
from torch.utils.data import DistributedSampler

from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.samplers import PlanSampler
from yolo_lightning.models.network import Yolo


class SyncBatchNorm(TorchSyncBatchNorm):
    """Torch's conversion, there and back, drops the activation that timm keeps inside a norm."""

    def apply(self, model: nn.Module) -> nn.Module:
        from timm.layers import convert_sync_batchnorm

        return convert_sync_batchnorm(model)

    def revert(self, model: nn.Module) -> nn.Module:
        return model  # outside training, a synchronised norm is an ordinary one


def prepare_for_ddp(module: LightningModule, network: Yolo) -> None:
    strategy = module.trainer.strategy
    if type(getattr(strategy, "_layer_sync", None)) is TorchSyncBatchNorm:
        strategy._layer_sync = SyncBatchNorm()  # type: ignore[attr-defined]
    unused = unused_weights(network)
    ignored = [name for name, weight in module.named_parameters() if weight in unused]
    nn.parallel.DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(module, ignored)


def unused_weights(network: Yolo) -> set[nn.Parameter]:
    """Such as the layers after a timm trunk's last output. DDP would wait for their gradients."""
    weights = {weight for weight in network.trunk.parameters() if weight.requires_grad}
    if not weights:
        return weights
    modes = {layer: layer.training for layer in network.modules()}
    with torch.enable_grad():
        features = network.eval().features(network.blank())
    waiting = [each.grad_fn for each in (features if network.architecture.dense else [features])]
    for layer, mode in modes.items():
        layer.training = mode
    seen = set()
    while waiting:
        if (node := waiting.pop()) is not None and node not in seen:
            seen.add(node)
            weights.discard(getattr(node, "variable", None))
            waiting += [following for following, _ in node.next_functions]
    return weights


def places_in_loader(loader: Any, plan: BatchPlan, done: int) -> list[int]:
    """Where in the data set a batch's images are, when this process has had `done` others.

    A `DistributedSampler` repeats images to give all processes equally many. Those are left out.
    """
    sampler, end = getattr(loader, "sampler", None), done + len(plan.indices)
    if isinstance(sampler, PlanSampler):
        return plan.indices
    if isinstance(sampler, DistributedSampler):
        return list(range(sampler.rank, len(sampler.dataset), sampler.num_replicas)[done:end])  # type: ignore[arg-type]
    return list(range(done, end))
