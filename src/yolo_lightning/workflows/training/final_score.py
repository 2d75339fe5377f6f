"""The scores that a run reports: those of `best.ckpt`, run the way that `Detector` runs it."""

from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins import Precision

from yolo_lightning.inference.optimised import Optimised
from yolo_lightning.models.checkpoint import header, read_checkpoint, write_checkpoint
from yolo_lightning.models.network import Yolo
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.datamodule import YoloDataModule
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.scorer import thresholds
from yolo_lightning.workflows.training.nms_search import NmsSearch


def final_score(
    trainer: Trainer, module: BaseModule, loaders: YoloDataModule, best: Yolo, path: Path
) -> dict[str, Any]:
    """On test, or failing that on val, or failing that on train. It uses up `module`.

    A detector's thresholds are chosen on val first, and stored in its file at `path`.
    """
    splits, learnt = loaders.data.splits, best.provenance.training_images()
    overfitting = trainer.overfit_batches  # type: ignore[attr-defined]
    has_val = "val" in splits and trainer.limit_val_batches and not overfitting
    reported = (
        "train" if overfitting else "test" if "test" in splits else "val" if has_val else "train"
    )
    limits = {
        "train": trainer.limit_train_batches if overfitting else trainer.limit_test_batches,
        "val": trainer.limit_val_batches,
        "test": trainer.limit_test_batches,
    }
    trainer.loggers = []
    trainer.strategy.precision_plugin = Precision()  # the network now sets its own
    module.network = best
    settings: dict[str, Any] = {"precision": "fp32"}

    def score(split: str) -> dict[str, Any]:
        loaders.test_split, trainer.limit_test_batches = split, limits[split]
        trainer.test(module, loaders, verbose=False)
        seen = sum(sample.fingerprint in learnt for sample in splits[split])
        return module.score | {"split": split, "trained_on": min(seen, module.score["images"])}

    if not isinstance(module, YoloModule):
        val = score("val") if has_val else {}
    else:
        optimised = Optimised(best, trainer.strategy.root_device)
        module.network = optimised  # type: ignore[assignment]
        if has_val and module.scoring.nms_iou == "auto":
            module.nms_iou = None
            trainer.callbacks.append(NmsSearch())  # type: ignore[attr-defined]
            val = score("val")
            trainer.callbacks.pop()  # type: ignore[attr-defined]
        else:
            module.scorer.with_coco = True
            val = score("val") if has_val else {}
        stored = thresholds(module.best_f1 if val else None, module.nms_iou)
        best.provenance = best.provenance.model_copy(update=stored)
        if trainer.is_global_zero:
            write_checkpoint(path, read_checkpoint(path, lazy=False) | header(best))
        settings = {"precision": optimised.precision, **stored, "nms_iou": module.nms_iou}
        settings["val_coco"] = val.get("coco")
    results = val if reported == "val" else score(reported)
    return results | settings | {f"val_{module.monitor}": val.get(module.monitor)}
