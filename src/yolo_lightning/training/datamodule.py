"""The loaders of a data set's splits."""

import hashlib
import os
import signal
import tempfile
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import cv2
import torch
from lightning import LightningDataModule
from torch import Tensor
from torch.utils.data import DataLoader, Dataset, Subset

from yolo_lightning.data import crops
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.custom import Custom
from yolo_lightning.data.identity import DataRecord, changed_data, without_scored_copies
from yolo_lightning.data.samplers import PlanSampler, TrainingSampler
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.source import DataSource
from yolo_lightning.data.statistics import typical_sizes
from yolo_lightning.data.unlabelled import new_images
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.models.architecture import NOT_DENSE
from yolo_lightning.system.hardware import loader_workers, true_fp32, worker_start_method
from yolo_lightning.system.presets import preset
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.feature_cache import FeatureCache
from yolo_lightning.training.settings import component
from yolo_lightning.training.teacher import NEEDS_DENSE, NEEDS_TEACHER, Teacher


class YoloDataModule(LightningDataModule):
    """`source` is a folder, with any `data=custom` keys as `settings`, a data source or its data.

    `batch_size` is global: it is divided among processes and accumulated parts. `image_size`
    defaults to the module's. `scratch` is a folder for small copies of large photos, and for the
    features of `cached_views` (see `feature_cache.py`). `teacher` is a trained model, which adds
    its objects to the training images and to those in the folder `unlabelled`.
    """

    def __init__(
        self,
        source: str | os.PathLike[str] | DataSource | DataSet,
        image_size: int | None = None,
        batch_size: int | None = None,
        *,
        augment: Any = "paper",
        workers: int | None = None,
        seed: int | None = None,
        drop_last: bool = False,
        cached_views: int = 0,
        scratch: str | os.PathLike[str] | None = None,
        teacher: str | os.PathLike[str] | None = None,
        unlabelled: str | os.PathLike[str] | Sequence[Sample] | None = None,
        trust_code: bool = False,
        **settings: Any,
    ) -> None:
        super().__init__()
        if unlabelled and not teacher:
            raise UserError(NEEDS_TEACHER)
        default_batch = preset("data", "custom")["batch_size"]
        if isinstance(source, str | os.PathLike):
            with naming_settings("data"):
                source = Custom(
                    root=Path(source).expanduser(), batch_size=default_batch, **settings
                )
        elif settings:
            raise UserError(f"{', '.join(settings)}: give that to the data source itself.")
        if isinstance(source, DataSource):
            default_batch, workers = (
                source.batch_size,
                source.workers if workers is None else workers,
            )
            if "image_size" in source.model_fields_set and source.image_size != "auto":
                image_size = image_size or source.image_size
        self.source, self.image_size, self.workers = source, image_size, workers
        self.batch_size: int = batch_size or default_batch
        self.augment, _ = component("augment", augment)
        self.seed = int(os.environ.get("PL_GLOBAL_SEED", 0)) if seed is None else seed
        self.drop_last, self.cached_views = drop_last, cached_views
        self.scratch = Path(scratch) if scratch else None
        self.teacher, self.unlabelled, self.trust_code = teacher, unlabelled, trust_code
        self.start: tuple[int, int] | None = None  # where to resume: epoch, and batches of it done
        self.test_split = "test"
        self._caches: dict[tuple[str, bool], FeatureCache] = {}

    @cached_property
    def data(self) -> DataSet:
        if isinstance(self.source, DataSet):
            return self.source
        data = self.source.load()
        data.problems.raise_errors()
        return without_scored_copies(data)

    @cached_property
    def record(self) -> DataRecord:
        return DataRecord.of(self.data)

    @cached_property
    def unlabelled_images(self) -> list[Sample]:
        if isinstance(self.unlabelled, str | os.PathLike):
            return new_images(Path(self.unlabelled).expanduser(), self.data)
        return list(self.unlabelled or ())

    @cached_property
    def training_images(self) -> list[Sample]:
        """The train split and the unlabelled images, with the teacher's objects."""
        samples = [*self.data.splits["train"], *self.unlabelled_images]
        if not self.teacher:
            return samples
        device = self.trainer.strategy.root_device if self.trainer else torch.device("cpu")
        alone = bool(self.unlabelled_images)
        with torch.random.fork_rng([]):  # loading it draws first weights
            teacher = Teacher(self.teacher, self.classes, alone, device, self.trust_code)
        return teacher.teach(samples, self.scratch)

    @property
    def classes(self) -> tuple[str, ...]:
        return self.data.classes

    def setup(self, stage: str) -> None:
        self._caches.clear()  # they belong to the weights of one module
        if (
            self.trainer
            and stage == "fit"
            and not ("val" in self.data.splits or self._overfitting())
        ):
            self.trainer.limit_val_batches = 0
        if (module := self._module()) is None:
            return
        if module.classes != self.classes and stage != "predict":
            raise UserError(
                f"The module's classes are {module.classes}, but the data's are {self.classes}."
            )
        if self.cached_views and module.dense:
            raise UserError(f"model.cached_views: {NOT_DENSE}")
        if self.cached_views and stage == "fit" and module.settings.freeze < 1:
            raise UserError(
                "model.cached_views keeps what a fixed trunk computes: it needs model.freeze=true. "
                "To train the trunk, set model.cached_views=0."
            )
        if self.teacher and not module.dense:
            raise UserError(NEEDS_DENSE)
        if stage == "fit":
            samples = *self.data.splits.get("train", ()), *self.unlabelled_images
            seen = (sample.fingerprint for sample in samples)
            module.network.provenance = module.network.provenance.also_trained_on(seen)
            if module.dense and "train" in self.data.splits:
                module.update_provenance(**typical_sizes(self.data.splits["train"]))

    def train_dataloader(self) -> DataLoader[Any]:
        if self._overfitting():
            return self._scoring_loader("train")
        dataset = self._dataset("train", training=True, cached=True)
        start = self.start or (self.trainer.current_epoch if self.trainer else 0, 0)
        sizes = len(self.training_images), self.batch_size, self._accumulate()
        return self._loader(dataset, TrainingSampler(*sizes, self.seed, start, self.drop_last))

    def val_dataloader(self) -> DataLoader[Any]:
        if self._overfitting():
            return self._scoring_loader("train")
        return self._scoring_loader("val", cached=True)

    def test_dataloader(self) -> DataLoader[Any]:
        return self._scoring_loader(self.test_split)

    def predict_dataloader(self) -> DataLoader[Any]:
        """The test split, or else val, or else train."""
        return self._scoring_loader(list(self.data.splits)[-1])

    def state_dict(self) -> dict[str, Any]:
        state = self.record.model_dump()
        if digests := b"".join(sample.digest for sample in self.unlabelled_images):
            state["unlabelled"] = hashlib.sha256(digests).hexdigest()
        return state

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """A resumed run keeps its splits, and refuses other data."""
        if self.trainer and self.trainer.state.fn == "fit" and state_dict != self.state_dict():
            self.record = DataRecord(**state_dict)
            self.data = self.record.restore(self.data)
            vars(self).pop("training_images", None)
            if state_dict.get("unlabelled") != self.state_dict().get("unlabelled"):
                raise changed_data("its unlabelled images are different")

    def batches(self, split: str, training: bool = False) -> BatchDataset:
        if split not in self.data.splits:
            raise UserError(f"The data has no {split} split ({self.data.description}).")
        module = self._module()
        if not (side := self.image_size or (module and module.image_size)):
            raise UserError("YoloDataModule needs an image_size when it is used by itself.")
        encode, augment = module.encode if module else None, self.augment if training else None
        dense = module.dense if module else isinstance(self.augment, crops.Crops)
        if module and dense and side != module.image_size:
            raise UserError(
                f"image_size is {side} for the data and {module.image_size} for the module. "
                "Give both the same."
            )
        if isinstance(augment, crops.Crops):
            augment = augment.sized(self.data.splits[split], side)
        samples = self.training_images if training and split == "train" else self.data.splits[split]
        if module:
            samples = [
                each.with_mapping(module.network.architecture.pixel_mapping) for each in samples
            ]
        return BatchDataset(samples, side, encode, augment, self.scratch, dense)

    def _scoring_loader(self, split: str, cached: bool = False) -> DataLoader[Any]:
        dataset = self._dataset(split, training=False, cached=cached)
        plans = PlanSampler(len(self.data.splits[split]), self.batch_size, self._accumulate())
        if self._overfitting():  # Lightning then insists on a sampler of its own
            return self._loader(Subset(dataset, [each for each in plans if each.indices]), None)  # type: ignore[misc]
        return self._loader(dataset, plans)

    def _dataset(self, split: str, training: bool, cached: bool) -> Dataset[Any]:
        batches, module = self.batches(split, training), self._module()
        if not (cached and self.cached_views):
            return batches
        if module is None:
            raise UserError("cached_views needs the data module itself to be given to the Trainer.")
        if (split, training) not in self._caches:
            place = self.scratch or Path(tempfile.gettempdir())
            views, shape = self.cached_views if training else 1, module.network.feature_shape
            self._caches[split, training] = FeatureCache(
                batches, views, self._features, shape, place
            )
        return self._caches[split, training]

    @torch.no_grad()
    def _features(self, images: Tensor) -> Tensor:
        module = self._module()
        assert self.trainer is not None and module is not None
        with self.trainer.precision_plugin.forward_context(), true_fp32():
            return module.network.features(images.to(self.trainer.strategy.root_device))

    def _loader(self, dataset: Dataset[Any], sampler: PlanSampler | None) -> DataLoader[Any]:
        trainer = self.trainer
        device = trainer.strategy.root_device if trainer else torch.device("cpu")
        workers = self.workers
        if isinstance(dataset, FeatureCache):
            workers = 0  # it runs the trunk
        elif workers is None:
            workers = loader_workers(device, trainer.num_devices if trainer else 1)
        return DataLoader(
            dataset,
            batch_size=None,
            sampler=sampler,
            num_workers=workers,
            multiprocessing_context=worker_start_method() if workers else None,
            persistent_workers=workers > 0,
            pin_memory=device.type == "cuda",
            worker_init_fn=_prepare_worker,
            generator=torch.Generator(),  # or starting an epoch draws from the global one
        )

    def _module(self) -> BaseModule | None:
        module = self.trainer.lightning_module if self.trainer else None
        return module if isinstance(module, BaseModule) else None

    def _accumulate(self) -> int:
        return self.trainer.accumulate_grad_batches if self.trainer else 1

    def _overfitting(self) -> bool:
        trainer = self.trainer
        return bool(trainer and trainer.overfit_batches and trainer.state.fn == "fit")  # type: ignore[attr-defined]


def _prepare_worker(worker: int) -> None:
    cv2.setNumThreads(0)
    # Terminals and schedulers signal every process. Training needs its workers until it has saved.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
