"""The Weights & Biases run. The only module that uses wandb."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Literal

import numpy as np
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.loggers import WandbLogger
from pydantic import BaseModel, ConfigDict, NonNegativeInt

from yolo_lightning.boxes import Size
from yolo_lightning.errors import UserError
from yolo_lightning.framing import resize, size_of
from yolo_lightning.system.names import is_utf8
from yolo_lightning.training.loggers.guard import Guard, attach
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.optimisation import share_done

IMAGE_LOGS, IMAGE_SIDE = 10, 448  # at most, so that the log stays small however long the run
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
        self, trainer: Trainer, folder: str | os.PathLike[str], config: dict[str, Any]
    ) -> Iterator[dict[str, Any]]:
        """Log the trainer's work to one run. What is put in the yielded dict is its summary."""
        summary: dict[str, Any] = {}
        guard, run = Guard("wandb"), None
        if self.mode != "disabled" and trainer.is_global_zero:
            # Someone who asked for an upload wants to hear of a missing login before the work.
            with nullcontext() if self.mode == "online" else guard():
                run = self._start(Path(folder), config)
        if run is None:
            yield summary
            return
        logger = WandbLogger(experiment=run)
        attach(logger, trainer, guard)
        trainer.callbacks.append(BoxedImages(logger, self.images, guard))  # type: ignore[attr-defined]
        exit_code = 1
        try:
            yield summary
            exit_code = 0
        finally:
            with guard():
                run.summary.update(summary)
            with guard():
                run.finish(exit_code)  # Lightning never does
            if guard.failed:
                import wandb

                with guard():
                    wandb.teardown()  # now, or it fails again at exit

    def _start(self, folder: Path, config: dict[str, Any]) -> Any:
        if not is_utf8(folder.absolute()):
            raise UserError(f"wandb cannot write to {folder}, whose name is not UTF-8.")
        os.environ["WANDB_ERROR_REPORTING"] = "false"
        import wandb

        online = self.mode == "online"
        text = json.dumps(config, ensure_ascii=False, default=str)  # a path in it may not be UTF-8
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
                dir=folder,
                config=json.loads(text.encode(errors="replace")),
                resume="allow",  # offline too: `wandb sync` reads it from each part of the run
                settings=settings,
            )
        except wandb.Error as error:
            raise UserError(f"logger.mode={self.mode}: wandb cannot start: {error}") from error
        run.define_metric("*", step_metric="trainer/global_step")
        return run


class BoxedImages(Callback):
    """Logs the first validation images with their predicted and true boxes, a few times a run."""

    def __init__(self, logger: WandbLogger, count: int, guard: Guard) -> None:
        self.logger, self.count, self.guard = logger, count, guard
        self.shown: list[tuple[np.ndarray, dict[str, Any]]] = []
        self.due, self.logged = False, -1

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        part = int(share_done(trainer) * (IMAGE_LOGS - 1))
        self.due = part > self.logged and not trainer.sanity_checking
        self.logged = part if self.due else self.logged

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: LightningModule,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        if not self.due or not isinstance(module, YoloModule):
            return
        with self.guard():
            for row, found in enumerate(outputs["detections"][: self.count - len(self.shown)]):
                layers = {
                    "predicted": _layer(found[:SHOWN_BOXES], batch.sizes[row], module.classes),
                    "true": _layer(batch.objects[row], batch.sizes[row], module.classes),
                }
                self.shown.append((_picture(trainer, batch, row, module.image_size), layers))

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        shown, self.shown = self.shown, []
        if shown:
            images, layers = zip(*shown, strict=True)
            with self.guard():
                self.logger.log_image(
                    "val/images",
                    list(images),
                    trainer.global_step,
                    boxes=layers,
                    file_type=["jpg"] * len(images),
                )


def _picture(trainer: Trainer, batch: Any, row: int, side: int) -> np.ndarray:
    if batch.images is None:  # the batch has cached features
        image = trainer.datamodule.batches("val").labelled(batch.plan.indices[row], ())[0]  # type: ignore[attr-defined]
    else:
        image = batch.images[row].cpu().numpy()
    width, height = batch.extents[row] if batch.extents else size_of(image)
    side = min(side, IMAGE_SIDE)
    return resize(image[:height, :width], (side, side))  # wandb wants a set's images of one size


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
