"""The detector's LightningModule: one for every network and loss."""

import inspect
import os
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from yolo_lightning import dense_grid, grid
from yolo_lightning.boxes import Detections
from yolo_lightning.data.batch import Batch
from yolo_lightning.errors import UntrustedCodeError, UserError
from yolo_lightning.inference.search import Search, decode
from yolo_lightning.losses.aligned import AlignedLoss
from yolo_lightning.losses.iou import IouLoss
from yolo_lightning.losses.paper import PaperLoss
from yolo_lightning.models.architecture import CLASSIFIER, NOT_DENSE, Architecture
from yolo_lightning.models.checkpoint import load_network, network_of, read_checkpoint
from yolo_lightning.models.network import AnyPrediction, Yolo
from yolo_lightning.system.hardware import true_fp32, varying_shapes
from yolo_lightning.system.run_folder import model_file
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.distributed import places_in_loader
from yolo_lightning.training.means import Means
from yolo_lightning.training.scorer import Scorer, thresholds
from yolo_lightning.training.settings import ModelSettings, component, model_settings
from yolo_lightning.training.trust import outside_code


class YoloModule(BaseModule):
    """Trains under a stock `Trainer`, with the defaults of the `train` command.

    `model` is a name in `conf/model/`, an `Architecture` or a network, and `settings` change its
    keys, such as `grid_size=14` or `freeze=True`. `loss`, `optimizer`, `schedule` and `metric`
    are each a name in their folder of `conf/`, a dict of settings, or the object itself. The loss
    is by default the paper's, or `aligned` for a dense model.
    """

    monitor = "map"

    def __init__(
        self,
        model: str | Mapping[str, Any] | Architecture | Yolo = "fast_yolo",
        classes: Sequence[str] | None = None,
        image_size: int | None = None,
        *,
        loss: Any = None,
        optimizer: Any = "sgd",
        schedule: Any = "paper",
        metric: Any = "default",
        gradient_clip_val: float | None = 2.0,
        init_from: str | os.PathLike[str] | None = None,
        trust_code: bool = False,
        **settings: Any,
    ) -> None:
        dense = (model_settings(model, settings).model_extra or {}).get("dense")
        if loss is None:
            loss = "aligned" if dense else "paper"
        (loss, loss_settings), (scoring, metric) = (
            component("loss", loss),
            component("metric", metric),
        )
        bounded = getattr(loss, "needs_bounded_outputs", False)
        # A loss of the user's own may suit either.
        if isinstance(loss, AlignedLoss) and not dense:
            raise UserError("loss=aligned needs model=dense. experiment=frozen takes other models.")
        if isinstance(loss, PaperLoss | IouLoss) and dense:
            raise UserError("model=dense needs loss=aligned. experiment=frozen takes other losses.")
        if bounded and isinstance(model, str):
            settings.setdefault("bounded", True)
        given = {"classes": classes, "image_size": image_size}
        settings |= {key: value for key, value in given.items() if value is not None}
        super().__init__(
            model, settings, optimizer, schedule, gradient_clip_val, init_from, trust_code
        )
        if self.network.architecture.head == CLASSIFIER:
            raise UserError("model.head: a classifier detects nothing. The command is pretrain.")
        if bounded and not self.network.architecture.bounded:
            raise UserError("This loss takes logarithms of the outputs. Add model.bounded=true.")

        self.loss, self.scoring = loss, scoring
        self.nms_iou = scoring.overlap(self.network.provenance.nms_iou)
        grid_size = self.network.architecture.grid_size
        self.encode = partial(grid.encode, grid_size=grid_size, reach=self.settings.reach)
        if dense:
            if self.settings.reach:
                raise UserError(f"model.reach: {NOT_DENSE}")
            self.encode = dense_grid.encode
        self.scorer, self.val_terms = Scorer(self.classes, scoring), Means()
        self.monitor_title = f"mAP ({scoring.protocol})"
        self.save_hyperparameters({"loss": loss_settings, "metric": metric})

    def forward(self, images: Tensor) -> AnyPrediction:
        """From resized RGB images, uint8 (N, height, width, 3)."""
        return self.network(images)

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self.loss_terms(self.predict_grid(batch), batch)
        self.log_training(terms, batch, batch_idx)
        return terms["loss"] * batch.plan.weight

    def validation_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        found = self._detect(batch, self.val_terms)
        self._add_to_score(found, batch, self.trainer.val_dataloaders)
        return {"detections": found}

    def on_validation_epoch_end(self) -> None:
        self.score, self.best_f1 = self.scorer.finish("val")
        self.update_provenance(**thresholds(self.best_f1, self.nms_iou))
        self.log_scores("val", self.val_terms.pop() | _figures(self.score))

    def test_step(self, batch: Batch, batch_idx: int) -> dict[str, Any]:
        found = self.predict_step(batch, batch_idx)
        self._add_to_score(found, batch, self.trainer.test_dataloaders)
        return {"detections": found}

    def on_test_epoch_end(self) -> None:
        self.score, self.best_f1 = self.scorer.finish("test")
        self.log_scores("test", _figures(self.score))

    def predict_step(self, batch: Batch, batch_idx: int) -> list[Detections]:
        """Each image's detections, down to `metric.min_score`."""
        return _OnHost(self._detect(batch))

    def predict_grid(self, batch: Batch) -> AnyPrediction:
        with nullcontext() if self.training else true_fp32():
            if batch.features is not None:
                return self.network.predict(batch.features.to(self.network.scale.dtype))
            return self(batch.images)

    def loss_terms(self, prediction: AnyPrediction, batch: Batch) -> dict[str, Tensor]:
        """The loss's named terms, and their sum as `loss`."""
        with torch.autocast(self.device.type, enabled=False):
            terms = self.loss(prediction, batch.targets)
            if isinstance(terms, Tensor):
                return {"loss": terms}
            return {"loss": torch.stack(list(terms.values())).sum(), **terms}

    def detections(self, prediction: AnyPrediction, batch: Batch) -> list[Detections]:
        outputs = zip(*_on_host(prediction), strict=True)
        originals = batch.originals or len(batch) * (_no_original,)
        return [
            self.search.detections(*each, self.scoring.min_score, self.nms_iou)
            for each in zip(outputs, batch.sizes, originals, strict=True)
        ]

    @property
    def search(self) -> Search:
        def run(images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            with true_fp32():
                return _on_host(self(torch.from_numpy(images).to(self.device)))

        return Search(self.network.architecture, self.network.provenance, run)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | os.PathLike[str],
        map_location: Any = None,
        *,
        strict: bool = True,
        trust_code: bool = False,
        **changes: Any,
    ) -> "YoloModule":
        """Open a checkpoint, a run folder or Darknet's weights. `changes` replace hyperparameters.

        Without `trust_code`, nothing is imported from outside this package and its libraries.
        """
        path = model_file(Path(checkpoint_path).expanduser())
        if path.suffix.lower() == ".weights":
            return cls(model=load_network(path), **changes).to(map_location or "cpu")
        checkpoint = read_checkpoint(path)
        network = network_of(checkpoint, path, trust_code)
        stored = dict(checkpoint.get("hyper_parameters") or {})
        for key in ("model", "init_from", "pretrained", "trust_code", *changes):
            stored.pop(key, None)
        if not trust_code and (names := outside_code(stored)):
            raise UntrustedCodeError(path, names)
        if network.architecture.bounded:
            stored.setdefault("loss", "iou")  # exports and format 1 have no hyperparameters
        architecture = network.architecture
        stored |= {
            "model": network,
            "classes": architecture.classes,
            "image_size": architecture.image_size,
        }
        takes = inspect.signature(cls).parameters
        if all(each.kind != each.VAR_KEYWORD for each in takes.values()):  # a subclass's own choice
            stored = {key: value for key, value in stored.items() if key in takes}
        elif cls is YoloModule:  # the file may be a subclass's, with more arguments and weights
            known = {*takes, *ModelSettings.model_fields}
            stored = {key: value for key, value in stored.items() if key in known}
        module = cls(**stored | changes)
        module.network.provenance = network.provenance
        own = module.state_dict().keys()
        weights = {name: value for name, value in checkpoint["state_dict"].items() if name in own}
        module.load_state_dict(weights, strict and "loss" not in changes)
        return module.to(map_location or "cpu")

    def _detect(self, batch: Batch, terms: Means | None = None) -> list[Detections]:
        """With fewer images than processes, a batch can be empty."""
        found: dict[int, Detections] = {}
        with varying_shapes() if self.dense else nullcontext():
            for rows, part in batch.without_padding():
                prediction = self.predict_grid(part)
                if terms is not None:
                    terms.add(self.loss_terms(prediction, part), len(part))
                found.update(zip(rows, self.detections(prediction, part), strict=True))
        return [found[row] for row in range(len(batch))]

    def _add_to_score(self, found: list[Detections], batch: Batch, loader: Any) -> None:
        loader = loader[0] if isinstance(loader, list | tuple) and len(loader) == 1 else loader
        places = places_in_loader(loader, batch.plan, self.scorer.images)
        self.scorer.add(found[: len(places)], batch.objects[: len(places)], places)


class _OnHost(list[Detections]):
    """Lightning moves predictions to the CPU, and fails on frozen dataclasses unless told how."""

    def to(self, *_: Any, **__: Any) -> "_OnHost":
        return self


def _no_original() -> np.ndarray:
    raise UserError("This image needs tiles, but its Batch has no `originals`.")


def _on_host(prediction: AnyPrediction) -> tuple[np.ndarray, np.ndarray]:
    boxes, scores = decode(prediction)
    return boxes.cpu().numpy(), scores.cpu().numpy()


def _figures(score: dict[str, Any]) -> dict[str, float]:
    ap = {f"ap/{name}": value for name, value in score["ap"].items() if value is not None}
    coco = {key: score["coco"][key] or 0.0 for key in ("ap50", "ap75") if "coco" in score}
    return {"map": score["map"], **coco, **ap}
