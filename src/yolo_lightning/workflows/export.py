"""What `export` does: write a model, then compare it with its source."""

import shutil
import tempfile
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, PositiveInt

from yolo_lightning.data.samples import DataSet, Sample
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.framing import input_size, resize
from yolo_lightning.inference import exporters
from yolo_lightning.inference.detector import Detector
from yolo_lightning.inference.extras import require
from yolo_lightning.metrics.scoring import Scoring
from yolo_lightning.models.checkpoint import load_network
from yolo_lightning.models.resizing import resized
from yolo_lightning.system.components import Config, build
from yolo_lightning.system.files import write_json, writing
from yolo_lightning.system.names import is_utf8
from yolo_lightning.system.run_folder import RunFolder, model_file
from yolo_lightning.workflows.int8_check import USELESS, Int8Check
from yolo_lightning.workflows.scored_split import ScoredSplit, labels_by_name

# The writer, its precisions, and the modules that it needs.
FORMATS = {
    "weights": (exporters.write_weights, ("fp32", "fp16"), ()),
    "onnx": (exporters.write_onnx, ("fp32", "int8"), ("onnx", "onnxscript", "onnxruntime")),
    "openvino": (exporters.write_openvino, ("fp32", "fp16", "int8"), ("openvino", "onnxscript")),
}
FILES = {"weights": "model.ckpt", "onnx": "model.onnx", "openvino": "model.xml"}
TOLERANCE = {"fp32": 1e-3, "fp16": 2e-2}  # of a box's edge as a share of the image, or of a score
NOTABLE_LOSS = 0.015  # of mAP
COMPARED_IMAGES, SCORED_IMAGES = 8, 1000


def export(config: Config, folder: RunFolder) -> dict[str, Any]:
    parts = {group: build(config, group) for group in ("data", "metric")}
    with naming_settings():
        job = Export(**config | parts)
    job.run(folder)
    results = folder.read_results()
    config["metric"]["nms_iou"] = job.metric.overlap(results["nms_iou"])
    return results


class Export(BaseModel):
    model_config = ConfigDict(frozen=True)

    data: DataSource
    metric: Scoring
    checkpoint: Path
    format: Literal["weights", "onnx", "openvino"]
    precision: Literal["fp32", "fp16", "int8"]
    calibration_images: PositiveInt
    image_size: PositiveInt | None
    trust_code: bool

    def run(self, folder: RunFolder) -> None:
        write, precisions, modules = FORMATS[self.format]
        if self.precision not in precisions:
            raise UserError(f"precision: format={self.format} has {' and '.join(precisions)}.")
        for module in modules:
            require(module)
        network = load_network(model_file(self.checkpoint), trust_code=self.trust_code)
        network = resized(network, self.image_size)
        architecture, learnt = network.architecture, network.provenance.training_images()
        data = self.data.load(trained_on=learnt)
        thresholds = network.provenance.model_dump(include={"min_score", "nms_iou"})
        data.problems.raise_errors()
        ours = (labels_by_name(architecture.classes, data.classes) >= 0).any()
        if self.precision == "int8" and not ours:
            raise UserError(
                "precision=int8 is calibrated on images like those that the model will see, but "
                f"the data ({data.description}) has none of its classes. Set data and data.root."
            )

        count = self.calibration_images if self.precision == "int8" else COMPARED_IMAGES
        samples = _some(next(iter(data.splits.values())), count)  # train, if there is one
        shape = input_size(samples[0].size, architecture.image_size, architecture.dense)
        images = [resize(sample.read(), shape)[None] for sample in samples]
        compared = np.concatenate(images[:COMPARED_IMAGES])
        check = self._int8_check(data, compared) if self.precision == "int8" else None

        # Nothing is left behind that has not passed the comparison.
        near = folder.path if is_utf8(folder.path) else None  # for the converters' sake
        with (
            writing(folder.path / FILES[self.format], " Nothing was kept."),
            tempfile.TemporaryDirectory(prefix=".export-", dir=near) as place,
        ):
            path = write(network, Path(place), self.precision, images)
            del network
            results: dict[str, Any] = {"largest_difference": self._difference(path, compared)}
            if check:
                results |= check.compare(self._detector(path))
                results["trained_on"] = check.split.count_among(learnt)
            size = sum(file.stat().st_size for file in path.parent.iterdir())
            for file in list(path.parent.iterdir()):
                shutil.move(file, folder.path / file.name)

        path = folder.path / path.name
        settings = {"format": self.format, "precision": self.precision, **thresholds}
        write_json(folder.results, {"path": str(path), "bytes": size, **settings, **results})
        print(f"Largest difference from the source: {results['largest_difference']:.2g}")
        if "map" in results:
            print(
                f"mAP {results['source_map']:.4f} before and {results['map']:.4f} after, on "
                f"{results['images']:,} {results['split']} images ({self.metric.describe()})"
            )
            if results["trained_on"]:
                print(f"The model has trained on {results['trained_on']:,} of those images.")
            if check and check.source_map < USELESS:
                print("The source finds next to nothing, so this says little about the export.")
            elif results["source_map"] - results["map"] > NOTABLE_LOSS:
                print("That is a notable loss. Try more calibration_images, or precision=fp32.")
        print(f"Model: {path} ({size / 1e6:.1f} MB)")

    def _detector(self, path: Path, **settings: Any) -> Detector:
        keep: dict[str, Any] = {"min_score": self.metric.min_score, "nms_iou": self.metric.nms_iou}
        return Detector.load(
            path, image_size=self.image_size, trust_code=self.trust_code, **keep | settings
        )

    def _int8_check(self, data: DataSet, images: np.ndarray) -> Int8Check:
        # Not on test, where it would be a choice made on the test split.
        name = "val" if "val" in data.splits else next(iter(data.splits))
        data.splits[name] = _some(data.splits[name], SCORED_IMAGES)
        source = self._detector(self.checkpoint)
        return Int8Check(source, self.checkpoint, ScoredSplit(data, name), self.metric, images)

    def _difference(self, path: Path, images: np.ndarray) -> float:
        """In fp32 on both sides, so that it is the conversion's alone."""
        source, exported = (
            self._detector(each, device="cpu", precision="fp32") for each in (self.checkpoint, path)
        )
        pairs = zip(source.runtime(images), exported.runtime(images), strict=True)
        difference = max(np.abs(a - b).max() / max(1, np.abs(a).max()) for a, b in pairs)
        if not difference <= TOLERANCE.get(self.precision, np.inf):
            raise UserError(
                f"The export's outputs differ from those of {self.checkpoint} by "
                f"{difference:.2g}, too much for {self.precision}. It was not kept."
            )
        return float(difference)


def _some(samples: list[Sample], count: int) -> list[Sample]:
    chosen = np.random.default_rng(0).permutation(len(samples))[:count]
    return [samples[index] for index in sorted(chosen)]
