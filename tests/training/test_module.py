"""`YoloModule` and `YoloDataModule` under a stock Trainer."""

import json
import os
import sys
from functools import partial

import helpers
import pytest
import torch
from helpers import finish, start, tiny_architecture, write, write_blocks
from lightning import Trainer, seed_everything
from lightning.pytorch.callbacks import LearningRateMonitor
from torch.utils.data import DataLoader

from yolo_lightning import Detections, Detector, UserError, YoloDataModule, YoloModule
from yolo_lightning.data.shapes import CLASSES, Shapes
from yolo_lightning.losses.paper import PaperLoss
from yolo_lightning.training.callbacks import AtomicCheckpointIO, Checkpoints

pytestmark = pytest.mark.filterwarnings(
    "ignore::lightning.fabric.utilities.warnings.PossibleUserWarning"
)

TINY = tiny_architecture(classes=CLASSES, batch_norm=True, calm_start=True)
FEW = Shapes(train_images=16, val_images=7, test_images=9, batch_size=8)
QUIET = {"enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "PL_GLOBAL_SEED", "PL_SEED_WORKERS":  # so that they are removed afterwards
        monkeypatch.setenv(name, "0")
    seed_everything(0, verbose=False)


def torchvision_loader(samples, batch_size=4):
    pairs = [
        (
            torch.from_numpy(each.read()).permute(2, 0, 1) / 255,
            {
                "boxes": torch.tensor(each.objects.boxes),
                "labels": torch.tensor(each.objects.labels),
            },
        )
        for each in samples
    ]
    return DataLoader(pairs, batch_size, collate_fn=lambda items: tuple(zip(*items, strict=True)))


def test_the_defaults_learn_and_every_stage_works(tmp_path):
    data = YoloDataModule(write_blocks(tmp_path / "data", 200), image_size=32, batch_size=16)
    layers = {"trunk": TINY.trunk, "head": TINY.head, "grid_size": 2, "dropout": 0}
    module = YoloModule("fast_yolo", classes=data.classes, image_size=32, **layers)
    trainer = Trainer(max_epochs=40)
    trainer.fit(module, data)

    (figures,) = trainer.validate(module, data)
    assert figures["val/map"] > 0.7
    assert figures["val/map"] == pytest.approx((figures["val/ap/red"] + figures["val/ap/blue"]) / 2)
    found = [each for batch in trainer.predict(module, data) for each in batch]
    val, path = data.data.splits["val"], trainer.checkpoint_callback.best_model_path
    assert len(found) == len(val) == 20 and isinstance(found[0], Detections)

    detector, loaded = Detector.load(path, min_score=0.001), YoloModule.load_from_checkpoint(path)
    assert detector(val[3].path).boxes[:3] == pytest.approx(found[3].boxes[:3], abs=1e-3)
    assert len(detector.runtime.provenance.training_images()) == 180
    assert Trainer(**QUIET).validate(loaded, data) == [figures]
    assert loaded.hparams == module.hparams == json.loads(json.dumps(module.hparams))


def test_any_dataloader_in_torchvisions_convention():
    splits, module = FEW.load().splits, YoloModule(TINY)
    loaders = [torchvision_loader(splits[name]) for name in ("train", "val")]
    trainer = Trainer(max_epochs=5, **QUIET)
    trainer.fit(module, *loaders)
    (theirs,), (ours,) = (
        trainer.validate(module, each) for each in (loaders[1], YoloDataModule(FEW))
    )
    assert theirs == pytest.approx(ours, rel=1e-5) and ours["val/map"] > 0

    images = DataLoader(
        [torch.full((3, 50, 100), 0.3), torch.full((3, 150, 200), 0.3)],
        batch_size=2,
        collate_fn=list,
    )
    ((small, large),) = trainer.predict(module, images)
    assert large.boxes[0] == pytest.approx(small.boxes[0] * (2, 3, 2, 3), rel=1e-4)


@pytest.mark.parametrize(
    ("image", "target", "message"),
    [
        (torch.full((3, 9, 9), -2.1), {"boxes": [], "labels": []}, "not normalised"),
        (torch.zeros(9, 9, 3), {"boxes": [], "labels": []}, r"Tensor \(9, 9, 3\)"),
        (torch.zeros(3, 9, 9), {"boxes": [[1, 1, 5, 5]], "labels": [3]}, "0 to 2, with none for"),
        (torch.zeros(3, 9, 9), {"boxes": [[5, 5, 2, 2]], "labels": [0]}, "xyxy in pixels"),
        (torch.zeros(3, 9, 9), {"bboxes": []}, "A target is"),
    ],
)
def test_another_convention_is_refused(image, target, message):
    with pytest.raises(UserError, match=message):
        YoloModule(TINY).as_batch(([image], [target]))


def test_data_that_does_not_fit_the_module_is_refused():
    with pytest.raises(UserError, match="image_size is 64 for the data and 32 for the module"):
        Trainer(**QUIET).validate(YoloModule(TINY), YoloDataModule(FEW, image_size=64))
    with pytest.raises(UserError, match="The module's classes are"):
        Trainer(**QUIET).validate(YoloModule(TINY, classes=CLASSES[::-1]), YoloDataModule(FEW))


def test_overriding_hooks_leaves_the_schedule():
    class Mine(YoloModule):
        def on_train_start(self): ...
        def on_train_batch_end(self, *_): ...
        def on_train_batch_start(self, *_):
            rates.append(self.optimizers().param_groups[0]["lr"])

    rates, watcher = [], LearningRateMonitor("step")
    trainer = Trainer(max_epochs=5, callbacks=watcher, log_every_n_steps=1, **QUIET)
    trainer.fit(Mine(TINY), YoloDataModule(FEW))
    assert rates == pytest.approx([1e-3, *[1e-2] * 5, 1e-3, 1e-3, 1e-4, 1e-4])
    assert next(iter(watcher.lrs.values())) == rates


def test_objects_are_saved_as_plain_data_or_asked_for_again(tmp_path):
    given = {"loss": PaperLoss(lambda_coord=2), "optimizer": partial(torch.optim.Adam, lr=0.003)}
    trainer = Trainer(max_steps=1, **QUIET)
    trainer.fit(YoloModule(TINY, schedule=lambda share: 1, **given), YoloDataModule(FEW))
    path = trainer.checkpoint_callback.best_model_path
    with pytest.raises(UserError, match="Pass it as schedule="):
        YoloModule.load_from_checkpoint(path)
    loaded = YoloModule.load_from_checkpoint(path, schedule="cosine")
    assert (loaded.loss.lambda_coord, loaded.make_optimizer.keywords) == (2, {"lr": 0.003})


def test_data_without_validation_and_lightnings_overfitting():
    data = YoloDataModule(Shapes(train_images=16, val_images=0, val_fraction=0, batch_size=4))
    trainer = Trainer(max_epochs=1, **QUIET)
    trainer.fit(YoloModule(TINY), data)
    assert trainer.global_step == 4 and "val/map" not in trainer.callback_metrics
    trainer = Trainer(overfit_batches=1, max_epochs=150, check_val_every_n_epoch=150, **QUIET)
    trainer.fit(YoloModule(TINY, dropout=0), data)
    assert trainer.callback_metrics["val/map"] > 0.8


def test_a_script_can_add_the_commands_exact_resuming(tmp_path):
    def fit(folder, path=None, steps=-1):
        seed_everything(0, verbose=False)
        module, parts = YoloModule(TINY, schedule=lambda share: 1), [AtomicCheckpointIO()]
        trainer = Trainer(
            max_epochs=3, max_steps=steps, callbacks=Checkpoints(folder), plugins=parts, **QUIET
        )
        trainer.fit(module, YoloDataModule(FEW, workers=1), ckpt_path=path)
        return module.state_dict()

    whole = fit("whole")
    fit("broken", steps=2)
    with pytest.raises(UserError, match="holds a model already"):
        fit("broken")
    torch.testing.assert_close(fit("broken", "broken/checkpoints/last.ckpt"), whole, rtol=0, atol=0)


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere workers are spawned")
def test_workers_are_forked_so_that_nothing_needs_pickling():
    data = YoloDataModule(FEW, 32, workers=1)
    data.augment.unpicklable = lambda: None
    assert next(iter(data.train_dataloader())).images.shape[1:] == (32, 32, 3)


SCRIPT = """
import json, lightning, torch
from pathlib import Path
from training.test_module import QUIET, TINY, Shapes, YoloDataModule, YoloModule, torchvision_loader

class Counting(YoloModule):
    def on_train_batch_start(self, batch, index):
        seen.extend(batch.plan.indices)

seen, source = [], Shapes(train_images=21, val_images=5, test_images=1, batch_size=8)
module, data = Counting(TINY), YoloDataModule(source)
trainer = lightning.Trainer(accelerator="cpu", devices=2, max_epochs=1, **QUIET)
trainer.fit(module, data)
scores = []
for each in data, torchvision_loader(source.load().splits["val"], 2):
    scores.append(trainer.validate(module, each, verbose=False)[0]["val/map"])
    scores.append(module.score["images"])
Path(f"{trainer.global_rank}.json").write_text(json.dumps([seen, scores]))
trainer.save_checkpoint("two.ckpt")
"""


def test_two_stock_processes_learn_and_score_every_image_once(tmp_path, pytestconfig):
    write(tmp_path / "script.py", SCRIPT)
    path = os.pathsep.join([str(pytestconfig.rootpath / "tests"), os.environ.get("PYTHONPATH", "")])
    finish(
        start(module="script", env={**os.environ, "PYTHONPATH": path, "GLOO_SOCKET_IFNAME": "lo"})
    )
    (first, scores), (second, same) = (
        json.loads((tmp_path / f"{n}.json").read_text()) for n in "01"
    )
    assert sorted(first + second) == [*range(21)]
    data = YoloDataModule(Shapes(train_images=1, val_images=5, test_images=1))
    (alone,) = Trainer(**QUIET).validate(YoloModule.load_from_checkpoint("two.ckpt"), data)
    assert scores == same == pytest.approx([alone["val/map"], 5] * 2)


class Weighted(YoloModule):
    def __init__(self, *arguments, alpha=1.0, **settings):
        super().__init__(*arguments, **settings)
        self.save_hyperparameters()
        self.extra = torch.nn.Parameter(torch.tensor(alpha))


class Forgetful(Weighted):
    def on_save_checkpoint(self, checkpoint): ...


class Fixed(YoloModule):
    def __init__(self, classes, alpha=1.0):
        super().__init__(TINY, classes)
        self.save_hyperparameters()


@pytest.mark.parametrize(("kind", "first"), [(Weighted, TINY), (Fixed, CLASSES)])
def test_a_subclass_saves_and_loads_as_lightning_users_write_it(kind, first):
    module, trainer = kind(first, alpha=3.0), Trainer(max_steps=1, **QUIET)
    trainer.fit(module, YoloDataModule(FEW))
    path = trainer.checkpoint_callback.best_model_path
    loaded = kind.load_from_checkpoint(path)
    assert loaded.hparams.alpha == 3 and loaded.network.provenance == module.network.provenance
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
    torch.testing.assert_close(
        YoloModule.load_from_checkpoint(path).network.state_dict(), module.network.state_dict()
    )


def test_such_a_subclass_resumes_through_the_command(command, checkpoint, tmp_path):
    own = f"module._target_={__name__}.Forgetful", "+module.alpha=2.0", f"init_from={checkpoint}"
    command("train", *helpers.TINY, *own, "hydra.run.dir=run")
    command("train", "resume=run", "trust_code=true", "trainer.max_epochs=3")
    assert Weighted.load_from_checkpoint(tmp_path / "run/checkpoints/last.ckpt").extra == 2
