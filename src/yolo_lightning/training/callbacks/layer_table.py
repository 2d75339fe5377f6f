"""A table of a network's layers, with the shapes that they give for one image."""

from functools import partial
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from torch import Tensor, nn

from yolo_lightning.reporting.terminal import print_table
from yolo_lightning.training.base import BaseModule


class LayerTable(Callback):
    @torch.no_grad()
    def on_fit_start(self, trainer: Trainer, module: LightningModule) -> None:
        assert isinstance(module, BaseModule)
        rows: list[tuple[str, ...]] = []

        def note(name: str, layer: nn.Module, inputs: Any, output: Any) -> None:
            weights = list(layer.parameters())
            if isinstance(output, Tensor) and not isinstance(layer, nn.Identity):
                shape, count = (
                    " × ".join(map(str, output.shape[1:])),
                    sum(map(torch.numel, weights)),
                )
                frozen = "frozen" * any(not weight.requires_grad for weight in weights)
                rows.append(
                    (name, type(layer).__name__, shape, f"{count:,}" if count else "", frozen)
                )

        network = module.network
        hooks = [
            layer.register_forward_hook(partial(note, name))
            for name, layer in network.named_modules()
            if not any(layer.children())
        ]
        network.eval()
        network.head(network.features(network.blank()))
        network.train()
        for hook in hooks:
            hook.remove()
        if trainer.is_global_zero:
            print_table(["layer", "type", "output", "parameters", ""], rows)
