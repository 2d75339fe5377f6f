"""One training from start to results, as each of its processes runs it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer

from yolo_lightning.data.samples import DataSet
from yolo_lightning.data.statistics import describe
from yolo_lightning.errors import DivergedError, UserError
from yolo_lightning.models.checkpoint import load_network, read_checkpoint, weights_of
from yolo_lightning.models.network import Yolo
from yolo_lightning.reporting.curves import plot_learning_curves
from yolo_lightning.system.files import write_json
from yolo_lightning.system.hardware import best_layout
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.autosize import choose_epochs, choose_views
from yolo_lightning.training.checkpoints import Checkpoints, saved_position
from yolo_lightning.training.csv_logger import CsvLogger
from yolo_lightning.training.datamodule import YoloData
from yolo_lightning.training.learner import Learner, Optimisation
from yolo_lightning.training.progress import Progress
from yolo_lightning.training.recipe import Recipe
from yolo_lightning.training.trainer import fused, make_trainer


class Training:
    """Continues from the folder's `last.ckpt` if there is one. Only rank 0 writes."""

    def __init__(self, recipe: Recipe, folder: RunFolder, progress: Progress) -> None:
        self.recipe, self.progress = recipe, progress
        self.trainer = make_trainer(recipe.trainer)
        # Under torchrun or srun, every process has made up a folder name of its own.
        self.folder = RunFolder(Path(self.trainer.strategy.broadcast(str(folder.path))))
        self.saved = read_checkpoint(self.folder.last) if self.folder.last.exists() else None
        self.checkpoints = Checkpoints(self.folder)

    def run(self, config: dict[str, Any]) -> None:
        """Train, score, and write `results.json`. `config` is what the dashboard shows."""
        recipe, trainer = self.recipe, self.trainer
        with _rank_zero_first(trainer):  # so that only one process downloads
            data = self._data()
            network = self._network(data)
        if recipe.trainer["max_epochs"] == "auto":
            epochs = choose_epochs(data.splits["train"], recipe.data.batch_size)
            trainer.fit_loop.max_epochs = epochs
            self.say(f"Chosen for this data: trainer.max_epochs={epochs}")
        views = self._cached_views(data, network)
        self._introduce(data, network)

        optimizer = fused(recipe.optimizer, trainer)
        optimisation = Optimisation(optimizer, recipe.schedule, recipe.model.trunk_rate)
        module = recipe.learner(network, optimisation)
        loaders = YoloData(recipe, data, network, self.folder, views)
        step = 0
        if self.saved:
            loaders.start, step = saved_position(self.saved), self.saved["global_step"]
            if 0 < (trainer.max_epochs or 0) < loaders.start[0] + bool(loaders.start[1]):
                raise UserError(f"trainer.max_epochs: the run is past epoch {trainer.max_epochs}.")
            self.say(f"Resuming at step {step}")
        if trainer.is_global_zero:
            trainer.loggers = [CsvLogger(self.folder, step)]
            self.folder.results.unlink(missing_ok=True)  # of a shorter run that now goes on
        trainer.callbacks += [self.progress, self.checkpoints]  # type: ignore[attr-defined]

        with recipe.logger.attached(trainer, self.folder, config) as summary:
            try:
                self._fit(module, loaders)
            except DivergedError as error:
                summary |= {"status": "diverged", "message": str(error), module.headline: None}
                self._write_results(summary, module)
                raise
            seconds = self.checkpoints.seconds
            summary |= {"status": "finished", **self._score(module, loaders)}
            self._write_results(summary, module, seconds)

    def say(self, line: str) -> None:
        if self.trainer.is_global_zero:
            print(self.progress.label + line, flush=True)

    def _data(self) -> DataSet:
        data = self.recipe.data.load()
        data.problems.raise_errors()
        if "train" not in data.splits:
            raise UserError(f"The data has no train split ({data.description}).")
        for split, samples in data.splits.items():
            if all(sample.objects.difficult.all() for sample in samples):
                raise UserError(
                    f"The {split} split has no objects to find ({data.description}; "
                    f"{len(samples)} images in it)."
                    + " Raise data.val_fraction, or set it to 0."
                    * (data.held_out and split == "val")
                )
        return data

    def _network(self, data: DataSet) -> Yolo:
        torch.manual_seed(self.recipe.seed)
        if self.saved is None:
            network = self.recipe.initial_network(data, self.say)
        else:
            network = load_network(self.folder.last, allow_trunk=True).train()
            if network.architecture.classes != data.classes:
                raise UserError(f"The data's classes are no longer those of {self.folder.last}.")
        if self.recipe.model.freeze:
            network.freeze_trunk(self.recipe.model.freeze)
        layout = best_layout(self.trainer.strategy.root_device)
        return network.to(memory_format=layout)

    def _cached_views(self, data: DataSet, network: Yolo) -> int:
        model = self.recipe.model
        if model.cached_views != "auto":
            return model.cached_views
        frozen = model.freeze == 1
        views = choose_views(len(data.splits["train"]), network.feature_shape) if frozen else 0
        self.say(f"Chosen for this data: model.cached_views={views}")
        return views

    def _introduce(self, data: DataSet, network: Yolo) -> None:
        architecture, trainer = network.architecture, self.trainer
        for line in [
            *describe(data),
            f"Model: {_parameters(network):,} parameters, {architecture.image_size} px",
            *self.recipe.remarks(data, architecture),
            f"Device: {trainer.world_size} × {trainer.strategy.root_device.type}, "
            f"{trainer.precision}",
            f"Run folder: {self.folder.path}",
        ]:
            self.say(line)

    def _fit(self, module: Learner, loaders: YoloData) -> None:
        trainer = self.trainer
        if "val" not in loaders.data.splits:
            trainer.limit_val_batches = 0
        try:
            trainer.fit(module, loaders, ckpt_path=self.folder.last if self.saved else None)
        finally:
            trainer.fit_loop.teardown()  # ends the workers even after an error in validation
            for logger in trainer.loggers:
                logger.save()
        # The final weights always stand as a candidate, however the run came to end.
        if trainer.limit_val_batches and self.checkpoints.validated_step != trainer.global_step:
            trainer.validate(module, loaders, verbose=False)
        self.checkpoints.finish(trainer, module)

    def _score(self, module: Learner, loaders: YoloData) -> dict[str, Any]:
        """The best weights' score on test, or failing that on val, or failing that on train."""
        score, has_test = self.checkpoints.best, "test" in loaders.data.splits
        if has_test or score is None:
            loaders.test_split = "test" if has_test else "train"
            best = read_checkpoint(self.folder.best, lazy=False)  # into memory that training freed
            module.network.load_state_dict(weights_of(best))
            self.trainer.test(module, loaders, verbose=False)
            score = module.score
        return score

    def _write_results(
        self, results: dict[str, Any], module: Learner, seconds: float | None = None
    ) -> None:
        best, headline = self.checkpoints.best, module.headline
        results |= {
            f"val_{headline}": best[headline] if best else None,
            "parameters": _parameters(module.network),
            "max_epochs": self.recipe.trainer["max_epochs"],
            "train_seconds": round(seconds or self.checkpoints.seconds, 1),
        }
        if self.trainer.is_global_zero:
            for logger in self.trainer.loggers:
                logger.save()
            plot_learning_curves(self.folder, headline, module.headline_title)
            write_json(self.folder.results, results)  # last: it marks the run as ended
        self.trainer.strategy.barrier()
        if self.trainer.local_rank == 0:
            shutil.rmtree(self.folder.scratch, ignore_errors=True)


def _parameters(network: Yolo) -> int:
    return sum(parameter.numel() for parameter in network.parameters())


@contextmanager
def _rank_zero_first(trainer: Trainer) -> Iterator[None]:
    if not trainer.is_global_zero:
        trainer.strategy.barrier()
    yield
    if trainer.is_global_zero:
        trainer.strategy.barrier()
