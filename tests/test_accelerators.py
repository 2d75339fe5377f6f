"""What a CPU can show of other devices."""

from contextlib import nullcontext
from unittest.mock import MagicMock

import numpy as np
import pytest
import torch
from helpers import TINY, tiny_architecture
from lightning import Callback, Trainer
from lightning.pytorch.accelerators import CPUAccelerator
from lightning.pytorch.strategies import DDPStrategy, SingleDeviceStrategy
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from yolo_lightning import Detector, YoloDataModule, YoloModule
from yolo_lightning.data.shapes import CLASSES, Shapes
from yolo_lightning.inference.torch_runtime import _Graph
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.pooling import MaxPool
from yolo_lightning.system.presets import CONF
from yolo_lightning.training.callbacks import Checkpoints, Progress, StopOnDivergence
from yolo_lightning.training.distributed import prepare_for_ddp
from yolo_lightning.training.loggers.metrics_csv import MetricsCsv

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)

MODELS = [path.stem for path in sorted(CONF.glob("model/[a-z]*.yaml"))]


class Strict(TorchDispatchMode):
    """Makes `meta` a fake GPU. Its tensors have no values, so a wait for one fails by itself."""

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [each for each in tree_leaves((args, kwargs)) if isinstance(each, torch.Tensor)]
        if len({each.device.type for each in tensors if each.ndim}) > 1:
            raise RuntimeError(f"a stray CPU tensor in {operation}")
        return operation(*args, **kwargs or {})


class FakeAccelerator(CPUAccelerator):
    def setup_device(self, device): ...


class FakeStrategy(SingleDeviceStrategy):
    def reduce(self, tensor, *_, **__):
        """Before the first step, Lightning reads back whether the loader is empty."""
        return tensor if tensor.is_floating_point() else torch.tensor(1)


class TwoSteps(Callback):
    def on_train_batch_start(self, trainer, module, batch, batch_idx):
        assert batch.images.is_meta and batch.targets.is_meta
        if batch_idx == 2:
            raise GeneratorExit

    def on_before_optimizer_step(self, trainer, module, optimizer):
        assert module.network.head.output.weight.grad.is_meta


@pytest.fixture
def step_on_fake_device(monkeypatch, tmp_path):
    """With the command's callbacks and log, which may wait for the device only when they log."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())
    monkeypatch.setattr(Trainer, "_teardown", lambda _: None)  # it copies everything to the CPU

    def step(module):
        trainer = Trainer(
            strategy=FakeStrategy("meta", FakeAccelerator()),
            callbacks=[StopOnDivergence(), Progress(), TwoSteps(), Checkpoints(tmp_path)],
            logger=MetricsCsv(tmp_path),
            **{"enable_progress_bar": False, "enable_model_summary": False},
            **{"max_epochs": 1, "num_sanity_val_steps": 0},
        )
        data = YoloDataModule(Shapes(train_images=8, batch_size=2, workers=0))
        with Strict(), pytest.raises(GeneratorExit):
            trainer.fit(module, data)
        return trainer.global_step

    return step


@pytest.mark.parametrize("model", MODELS)
def test_every_model_trains_on_a_fake_device(step_on_fake_device, model):
    recipe = {"loss": "iou", "optimizer": "adamw", "reach": 1.5} if model == "convolutional" else {}
    recipe |= {"optimizer": "muon"} if model == "dense" else {}
    assert step_on_fake_device(YoloModule(model, CLASSES, 32, pretrained=False, **recipe)) == 2


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda x: x * torch.ones(2), "a stray CPU tensor"),
        (lambda x: x * x.sum().item(), "item"),
        (lambda x: x[x > 0], "nonzero|data-dependent"),
    ],
)
def test_the_fake_device_catches_faults(step_on_fake_device, fault, message):
    class Faulty(torch.nn.Module):
        def forward(self, prediction, target):
            return fault(prediction.offsets).sum()

    with pytest.raises((RuntimeError, NotImplementedError), match=message):
        step_on_fake_device(YoloModule(tiny_architecture(classes=CLASSES), loss=Faulty()))


def test_off_the_cpu_pooling_keeps_its_input():
    """Apple's backward kernel finds the maxima again from it."""
    x, saved = torch.zeros(1, 1, 4, 4, device="meta", requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(saved.append, lambda _: None):
        MaxPool()(x)
    assert any(each.shape == x.shape for each in saved)


def test_synchronised_norms_keep_their_activations_and_stay_frozen():
    trunk = {"name": "timm", "model": "test_efficientnet"}
    module = YoloModule(Yolo(tiny_architecture(trunk=trunk)), freeze=0.5)
    images = torch.randint(256, (2, 32, 32, 3), dtype=torch.uint8)
    expected = module.eval().network.features(images)
    module.trainer = Trainer(
        accelerator="cpu", devices=2, strategy=DDPStrategy(), sync_batchnorm=True
    )
    prepare_for_ddp(module, module.network)
    sync = module.trainer.strategy._layer_sync
    sync.apply(module)
    norms = [each for each in module.train().modules() if isinstance(each, torch.nn.SyncBatchNorm)]
    assert [norm.training for norm in norms] == [norm.weight.requires_grad for norm in norms]
    assert not norms[0].training and norms[-1].training
    for stage in module, sync.revert(module):
        assert torch.equal(stage.eval().network.features(images), expected)


def test_each_cuda_graph_records_on_a_stream_of_its_own(monkeypatch):
    cuda = MagicMock()
    monkeypatch.setattr(torch, "cuda", cuda)
    _Graph(lambda x: x, torch.zeros(1))
    assert cuda.graph.call_args.kwargs == {
        "stream": cuda.Stream.return_value,
        "capture_error_mode": "thread_local",
    }


def test_fp32_scores_are_not_computed_in_tf32(command, monkeypatch, tmp_path):
    def spy(self, images):
        seen.add((self.training, torch.backends.cudnn.conv.fp32_precision))
        return features(self, images)

    seen, features = set(), Yolo.features
    monkeypatch.setattr(Yolo, "features", spy)
    monkeypatch.setattr("yolo_lightning.inference.optimised.pack", lambda *_: None)
    command("train", *TINY, "hydra.run.dir=run")
    Detector.load(tmp_path / "run")(np.zeros((9, 9, 3), np.uint8))
    assert seen == {(True, "tf32"), (False, "ieee")}
