import pytest
import torch
from helpers import tiny_architecture
from lightning import Callback, Trainer

from yolo_lightning import YoloDataModule, YoloModule
from yolo_lightning.data.shapes import CLASSES, Shapes
from yolo_lightning.training.callbacks import RampedAveraging


class History(Callback):
    def __init__(self):
        self.states = {}

    def on_train_batch_end(self, trainer, module, *_):
        state = module.state_dict()
        self.states[trainer.global_step] = {name: state[name].clone() for name in state}


@pytest.mark.filterwarnings("ignore::lightning.fabric.utilities.warnings.PossibleUserWarning")
def test_each_step_is_averaged_once_with_the_rising_decay():
    module, history = YoloModule(tiny_architecture(classes=CLASSES, batch_norm=True)), History()
    Trainer(
        callbacks=[history, RampedAveraging(0.3)],
        **{"max_steps": 4, "accumulate_grad_batches": 2, "limit_val_batches": 0},
        **{"logger": False, "enable_checkpointing": False, "enable_progress_bar": False},
    ).fit(module, YoloDataModule(Shapes(train_images=16, batch_size=4, workers=0)))
    name = "network.head.output.weight"
    expected = history.states[1][name]
    for step, decay in (2, 2 / 11), (3, 3 / 12), (4, 0.3):
        expected = decay * expected + (1 - decay) * history.states[step][name]
    torch.testing.assert_close(module.state_dict()[name].cpu(), expected.cpu())
    assert module.state_dict()["network.trunk.0.norm.num_batches_tracked"] == 8
