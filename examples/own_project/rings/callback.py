"""Any Lightning callback will do. What it logs goes to metrics.csv and every other logger."""

from lightning import Callback, LightningModule, Trainer
from torch.nn.utils import get_total_norm
from torch.optim import Optimizer


class GradientNorm(Callback):
    def on_before_optimizer_step(
        self, trainer: Trainer, module: LightningModule, optimizer: Optimizer
    ) -> None:
        gradients = [weight.grad for weight in module.parameters() if weight.grad is not None]
        module.log("gradient_norm", get_total_norm(gradients))
