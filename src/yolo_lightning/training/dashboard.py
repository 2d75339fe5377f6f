"""The Weights & Biases run. The only module that uses wandb."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Literal

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from yolo_lightning.boxes import Size
from yolo_lightning.errors import UserError
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.module import YoloModule

SHOWN_BOXES = 20  # the best of an image; the dashboard has a slider for their scores


class Dashboard(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    mode: Literal["offline", "online", "disabled"] = "offline"
    project: str = "yolo_lightning"
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    id: str | None = None
    tags: tuple[str, ...] = ()
    images: NonNegativeInt = 8

    @contextmanager
    def attached(
        self, trainer: Trainer, folder: RunFolder, config: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """Log the trainer's work to one run. What is put in the yielded dict is its summary."""
        summary: dict[str, Any] = {}
        if self.mode == "disabled" or not trainer.is_global_zero:
            yield summary
            return
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        online = self.mode == "online"
        settings = wandb.Settings(
            silent=not online,
            console="off",
            disable_git=not online,
            # Machine statistics can query a cloud provider's metadata service.
            x_disable_stats=not online,
            x_disable_meta=not online,
            x_disable_machine_info=not online,
        )
        try:
            run = wandb.init(
                **self.model_dump(exclude={"images"}),
                dir=folder.path,
                config=config,
                resume="allow" if online else None,  # offline parts join by their id when synced
                settings=settings,
            )
        except wandb.Error as error:
            raise UserError(f"logger.mode={self.mode}: wandb cannot start: {error}") from error
        run.define_metric("*", step_metric="trainer/global_step")
        logger = WandbLogger(experiment=run)
        trainer.loggers = [*trainer.loggers, logger]
        trainer.callbacks.append(BoxedImages(logger, self.images))  # type: ignore[attr-defined]
        exit_code = 1
        try:
            yield summary
            exit_code = 0
        finally:
            run.summary.update(summary)
            run.finish(exit_code)  # Lightning never does


class BoxedImages(Callback):
    """Logs the first validation images with their predicted and true boxes."""

    def __init__(self, logger: WandbLogger, count: int) -> None:
        self.logger, self.count = logger, count
        self.shown: list[tuple[np.ndarray, dict[str, Any]]] = []

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not isinstance(module, YoloModule):
            return
        # Read again, because the batch may hold features.
        val = module.loaders.batches("val")
        wanted = batch.order.indices[: self.count - len(self.shown)]
        for index, found in zip(wanted, outputs["detections"], strict=False):
            sample, image = val.samples[index], val.labelled(index, ())[0]
            found = found[:SHOWN_BOXES]
            layers = {
                "predicted": _layer(found, sample.size, module.classes),
                "true": _layer(sample.objects, sample.size, module.classes),
            }
            self.shown.append((image, layers))

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if self.shown:
            images, layers = zip(*self.shown, strict=True)
            self.logger.log_image("val/images", list(images), trainer.global_step, boxes=layers)
        self.shown = []


def _layer(things: Any, size: Size, classes: tuple[str, ...]) -> dict[str, Any]:
    """Detections or objects, as wandb wants them: fractions, and Python's own numbers."""
    boxes = []
    for index, label in enumerate(things.labels.tolist()):
        edges = (things.boxes[index] / (*size, *size)).tolist()
        box = {
            "position": dict(zip(("minX", "minY", "maxX", "maxY"), edges, strict=True)),
            "class_id": label,
            "box_caption": classes[label],
        }
        if hasattr(things, "scores"):
            box["scores"] = {"score": float(things.scores[index])}
        boxes.append(box)
    return {"box_data": boxes, "class_labels": dict(enumerate(classes))}
