"""The scores that a run reports: those of `best.ckpt`, run the way that `Detector` runs it."""

from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins import Precision

from yolo_lightning.inference.optimised import Optimised
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.datamodule import YoloDataModule
from yolo_lightning.training.module import YoloModule


def final_score(
    trainer: Trainer, module: BaseModule, loaders: YoloDataModule, best: Yolo
) -> dict[str, Any]:
    """On test, or failing that on val, or failing that on train. It uses up `module`."""
    splits, learnt = loaders.data.splits, best.provenance.training_images()
    trainer.loggers = []
    trainer.strategy.precision_plugin = Precision()  # the network now sets its own
    module.network, precision = best, "fp32"
    if isinstance(module, YoloModule):
        optimised = Optimised(best, trainer.strategy.root_device)
        module.network, precision = optimised, optimised.precision  # type: ignore[assignment]

    def score(split: str, limit: int | float) -> dict[str, Any]:
        loaders.test_split, trainer.limit_test_batches = split, limit
        trainer.test(module, loaders, verbose=False)
        seen = sum(sample.fingerprint in learnt for sample in splits[split])
        return module.score | {"split": split, "trained_on": min(seen, module.score["images"])}

    test_limit, val = trainer.limit_test_batches, None
    if trainer.overfit_batches:  # type: ignore[attr-defined]
        reported = score("train", trainer.limit_train_batches)
    else:
        if "val" in splits and trainer.limit_val_batches:
            val = score("val", trainer.limit_val_batches)
        reported = (
            score("test", test_limit) if "test" in splits else val or score("train", test_limit)
        )
    return reported | {"precision": precision, f"val_{module.monitor}": val and val[module.monitor]}
