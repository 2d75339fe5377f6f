"""A run's data and module from its config, with a value chosen for every `auto`."""

import inspect
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from pydantic import BaseModel, NonNegativeInt, TypeAdapter

from yolo_lightning.data import crops
from yolo_lightning.data.checks import require_objects
from yolo_lightning.data.class_folders import ClassFolders
from yolo_lightning.data.identity import without_scored_copies
from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.source import DataSource
from yolo_lightning.data.unlabelled import ImageFolder, new_images
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.checkpoint import load_network, read_checkpoint, read_header
from yolo_lightning.models.network import Yolo
from yolo_lightning.models.parts import find_builder
from yolo_lightning.models.provenance import Provenance
from yolo_lightning.system.components import Config, build, locate
from yolo_lightning.system.run_folder import RunFolder, model_file
from yolo_lightning.training.base import BaseModule
from yolo_lightning.training.classifier import ClassifierModule
from yolo_lightning.training.datamodule import YoloDataModule
from yolo_lightning.training.distillation import DistillationModule
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.settings import ModelSettings, component
from yolo_lightning.training.teacher import NEEDS_DENSE, NEEDS_TEACHER
from yolo_lightning.workflows import format1
from yolo_lightning.workflows.training import autosize, budget
from yolo_lightning.workflows.training.remarks import require_memory
from yolo_lightning.workflows.training.saved_run import SavedRun


class _TopLevel(BaseModel):
    seed: NonNegativeInt
    init_from: Path | None
    allow_scratch: bool
    trust_code: bool
    teacher: Path | None = None
    unlabelled: Path | None = None


class Inputs:
    """Whatever can be refused without reading the data is refused when this is made."""

    def __init__(
        self, config: Config, folder: RunFolder, trainer: Trainer, say: Callable[[str], None]
    ) -> None:
        self.config, self.folder, self.say = config, folder, say
        self.detects = config["invocation"]["command"] == "train"
        # What `pretrain` learns from is not one of our models, but one of timm's.
        self.timm_teacher = None if self.detects else config.get("teacher")
        with naming_settings():
            self.top = _TopLevel(**config if self.detects else config | {"teacher": None})
        self.dense = bool(config["model"].get("dense"))
        self.choose("data.batch_size", lambda: budget.choose_batch_size(trainer), say=False)
        self.source = build(config, "data")
        if not isinstance(self.source, DataSource):
            raise UserError(f"data: {type(self.source).__name__} is not a DataSource.")
        if self.timm_teacher and type(self.source) is ClassFolders:
            self.source = ImageFolder(**self.source.model_dump())
        if self.timm_teacher and config["model"]["cached_views"]:
            raise UserError("model.cached_views: with teacher= the trunk is what is trained.")
        for group in {"loss", "metric", "optimizer", "schedule", "augment"} & config.keys():
            component(group, config[group])
        self.kind = self._module_class()
        self.unlabelled: list[Sample] = []
        if self.top.unlabelled and not self.top.teacher:
            raise UserError(NEEDS_TEACHER)
        if self.top.teacher and not self.dense:
            raise UserError(NEEDS_DENSE)
        if self.from_scratch and not self.top.allow_scratch:
            raise UserError(
                "This recipe starts from a pretrained trunk. Give one with init_from=WEIGHTS, "
                "or train from random weights with allow_scratch=true."
            )

    @property
    def from_scratch(self) -> bool:
        return not self.config["model"].get("pretrained") and not self.top.init_from

    def data(self, saved: SavedRun | None) -> DataSet:
        """A run that has begun keeps its splits, and refuses other data."""
        source, old = self.source, self.config["invocation"].get("format1_hold_out")
        data = source.load_as_given() if saved or old else source.load(trained_on=self._learnt())
        data.problems.raise_errors()
        if saved and saved.data:
            data = saved.data.restore(data)
        elif saved or old:
            data = format1.split_as_it_was(data, source.val_fraction, source.split_seed)
            if saved:
                format1.require_same_data(data, self.config, self.folder)
        else:
            data = without_scored_copies(data)
        if "train" not in data.splits:
            raise UserError(f"The data has no train split ({data.description}).")
        require_objects(data)
        if self.top.unlabelled:
            self.unlabelled = new_images(self.top.unlabelled, data)
        return data

    def module(self, data: DataSet, saved: SavedRun | None) -> BaseModule:
        config, model = self.config, self.config["model"]
        network = self.network(self.folder.last) if saved else None
        if network:
            self._keep_sizes(network.architecture)  # format 1 left them as auto
        elif self.detects:
            self._choose_sizes(data)
        self._drop_options_of_replaced_parts()

        arguments = {key: value for key, value in config["module"].items() if key != "_target_"}
        arguments = {key: build({key: value}, key) for key, value in arguments.items()}
        arguments |= {
            key: config[key] for key in ("loss", "metric", "optimizer", "schedule") if key in config
        }
        arguments |= {"classes": data.classes, "image_size": config["data"]["image_size"]}
        arguments["gradient_clip_val"] = config["trainer"].get("gradient_clip_val")
        if self.timm_teacher:
            arguments["teacher"] = str(self.timm_teacher)
        torch.manual_seed(self.top.seed)
        if network:
            arguments |= {
                k: model[k]
                for k in model.keys() & ModelSettings.model_fields.keys() - {"pretrained"}
            }
            arguments["model"] = network
        else:
            arguments |= {"init_from": self.top.init_from, "trust_code": self.top.trust_code}
            arguments["model"] = {k: v for k, v in model.items() if k != "cached_views"}
        try:
            inspect.signature(self.kind).bind(**arguments)
        except TypeError as error:
            raise UserError(f"module: cannot call {self.kind.__name__}: {error}.") from error
        module = self.kind(**arguments)
        if module.transferred:
            self.say(module.transferred)
        return module

    def complete_trainer(self, trainer: Trainer, data: DataSet, module: BaseModule) -> None:
        samples, settings = data.splits["train"], self.config["trainer"]
        batch_size = min(self.source.batch_size, len(samples))
        require_memory(module, trainer, batch_size)
        self.choose("trainer.accelerator", lambda: trainer.strategy.root_device.type, say=False)
        self.choose("trainer.devices", lambda: trainer.num_devices, say=False)
        side = crop = module.image_size
        if isinstance(component("augment", self.config["augment"])[0], crops.Crops):
            self.choose("augment.size", lambda: crops.choose_size(samples, side))
            crop = self.config["augment"].get("size", side)
        work = budget.Work(data.splits, side, crop, len(self.unlabelled))
        if not self.dense:
            self.choose("trainer.max_epochs", lambda: autosize.choose_epochs(samples, batch_size))
        elif settings.get("max_time") or (settings.get("max_steps") or 0) > 0:
            self.choose("trainer.max_epochs", lambda: -1, say=False)
        self.choose(
            "trainer.max_epochs", lambda: work.epochs(trainer, budget.speed_of(module.network))
        )
        self.choose("trainer.check_val_every_n_epoch", work.validation_interval)
        if not settings.get("fast_dev_run"):
            trainer.fit_loop.max_epochs = settings["max_epochs"]
            trainer.check_val_every_n_epoch = settings["check_val_every_n_epoch"] or 1

    def network(self, path: Path) -> Yolo:
        """From one of the run's own checkpoints, which may import what the config names."""
        names = [self.config["model"][part].get("name") for part in ("trunk", "head")]
        return load_network(path, allow_trunk=True, trust_code=self.top.trust_code or names)

    def loaders(self, data: DataSet, module: BaseModule, folder: RunFolder) -> YoloDataModule:
        images, shape = len(data.splits["train"]), module.network.feature_shape
        frozen = module.settings.freeze == 1 and not module.dense
        self.choose(
            "model.cached_views", lambda: autosize.choose_views(images, shape) if frozen else 0
        )
        with naming_settings("model.cached_views"):
            views = TypeAdapter(NonNegativeInt).validate_python(
                self.config["model"]["cached_views"]
            )
        return YoloDataModule(
            data,
            batch_size=self.source.batch_size,
            augment=self.config["augment"],
            workers=self.source.workers,
            seed=self.top.seed,
            drop_last=True,
            cached_views=views,
            scratch=folder.scratch,
            teacher=self.top.teacher,
            unlabelled=self.unlabelled,
            trust_code=self.top.trust_code,
        )

    def choose(self, key: str, value: Callable[[], Any], say: bool = True) -> None:
        """If the setting is `auto`, put a value in its place."""
        *groups, name = key.split(".")
        settings = self.config
        for group in groups:
            settings = settings.get(group, {})
        if settings.get(name) != "auto":
            return
        settings[name] = value()
        self.config["invocation"]["chosen"].append(key)
        if say:
            self.say(f"Chosen for this data: {key}={settings[name]}")

    def _module_class(self) -> type[BaseModule]:
        base: type[BaseModule] = YoloModule if self.detects else ClassifierModule
        kind = locate(str(self.config["module"].get("_target_")), "module._target_")
        if self.timm_teacher:
            base, kind = DistillationModule, DistillationModule if kind is base else kind
        if not (isinstance(kind, type) and issubclass(kind, base)):
            raise UserError(f"module._target_ should name a subclass of {base.__name__}.")
        return kind

    @cached_property
    def _start(self) -> tuple[Architecture | None, Provenance]:
        """What the file of `init_from` says of itself."""
        return _header(self.top.init_from)

    def _learnt(self) -> frozenset[str]:
        """The images that the first weights or the teacher know, and so are no fair validation."""
        return self._start[1].training_images() | _header(self.top.teacher)[1].training_images()

    def _choose_sizes(self, data: DataSet) -> None:
        """A detector that goes on with some of its classes keeps its own, or loses its head."""
        model, samples, start = self.config["model"], data.splits["train"], self._start[0]
        if start and start.head == model["head"] and {*start.classes} & {*data.classes}:
            self._keep_sizes(start)
        self.choose("model.grid_size", lambda: autosize.choose_grid(samples))
        self.choose("model.trunk.drop_stages", lambda: autosize.choose_dropped_stages(samples))
        if self.dense:
            self.choose("data.image_size", lambda: crops.choose_image_size(samples))
        elif isinstance(model.get("grid_size"), int):
            self.choose("data.image_size", lambda: autosize.choose_image_size(model["grid_size"]))

    def _keep_sizes(self, of: Architecture) -> None:
        self.choose("model.grid_size", lambda: of.grid_size)
        self.choose("model.trunk.drop_stages", lambda: of.trunk.get("drop_stages", 0))
        if of.dense or self.config["model"].get("grid_size") == of.grid_size:
            self.choose("data.image_size", lambda: of.image_size)

    def _drop_options_of_replaced_parts(self) -> None:
        """`model.trunk.name=mine.build` leaves behind the options of the trunk that it replaces."""
        typed = self.config["invocation"]["keys"]
        for kind in ("trunk", "head"):
            part = self.config["model"][kind]
            if f"model.{kind}.name" in typed:
                takes = inspect.signature(find_builder(kind, part)).parameters
                for option in part.keys() - takes.keys() - {"name"}:
                    if f"model.{kind}.{option}" not in typed:
                        del part[option]


def _header(model: Path | None) -> tuple[Architecture | None, Provenance]:
    path = model and model_file(model)
    if not path or path.suffix.lower() == ".weights":
        return None, Provenance()
    return read_header(read_checkpoint(path), path)
