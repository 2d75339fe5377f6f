"""A larger detector's objects, added to the training images for a smaller one to learn.

The teacher sees each image once. Its boxes then go through augmentation as labels do.
"""

import hashlib
import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor

from yolo_lightning.boxes import Detections, Objects, pairwise_iou
from yolo_lightning.data.samples import Sample
from yolo_lightning.errors import UserError
from yolo_lightning.inference.detector import Detector
from yolo_lightning.system.files import WriteError, replacing
from yolo_lightning.system.progress import progress
from yolo_lightning.system.run_folder import model_file

NEEDS_TEACHER = "unlabelled does nothing without teacher=, which labels its images."
NEEDS_DENSE = "teacher: only a dense model learns from one. Add experiment=realtime."

LEAST_WEIGHT = 0.25
SAME_OBJECT = 0.3  # IoU with a labelled object, whose label then stands


class Teacher:
    """`labels_alone` says that some images have no other labels, so it must know every class."""

    def __init__(
        self,
        path: str | os.PathLike[str],
        classes: Sequence[str],
        labels_alone: bool,
        device: torch.device,
        trust_code: bool,
    ) -> None:
        self.file, self.classes = model_file(Path(path).expanduser()), list(classes)
        self.detector = Detector.load(self.file, device=device, trust_code=trust_code)
        unknown = [name for name in classes if name not in self.detector.classes]
        if len(unknown) == len(classes) or (unknown and labels_alone):
            raise UserError(
                f"teacher: {path} has no class {unknown[0]!r}, only "
                f"{', '.join(self.detector.classes)}. Train it on the same classes."
            )

    def teach(self, samples: Sequence[Sample], scratch: Path | None) -> list[Sample]:
        """Processes share the work, and a run that is resumed finds it in `scratch`."""
        found = self._detect_once(samples, scratch)
        return [
            each.changed(taught=self._objects(found[each.fingerprint], each)) for each in samples
        ]

    def _objects(self, rows: Tensor, sample: Sample) -> Objects:
        """A box at the teacher's own threshold is right about half of the time."""
        boxes, scores, labels = rows[:, :4].numpy(), rows[:, 4].numpy(), rows[:, 5].long().numpy()
        weights = np.minimum(0.5 * scores / self.detector.min_score, 1)
        new = pairwise_iou(boxes, sample.objects.boxes).max(axis=1, initial=0) < SAME_OBJECT
        return Objects(boxes, labels, np.zeros(len(labels), bool), weights=weights)[new]

    def _detect_once(self, samples: Sequence[Sample], scratch: Path | None) -> dict[str, Tensor]:
        rank, processes = (
            (dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else (0, 1)
        )
        path = scratch and scratch / f"teacher_{self._identity()}_{rank}.pt"
        found = torch.load(path, weights_only=True) if path and path.exists() else {}
        if missing := [each for each in samples[rank::processes] if each.fingerprint not in found]:
            found |= self._detect(missing)
            if path:
                with suppress(WriteError), replacing(path) as file:  # it is only a cache
                    torch.save(found, file)
        shares = [found] * processes
        if processes > 1:
            dist.all_gather_object(shares, found)
        return {key: rows for share in shares for key, rows in share.items()}

    def _detect(self, samples: Sequence[Sample]) -> dict[str, Tensor]:
        detector = self.detector
        found = detector.each(
            samples,
            lambda sample: sample.with_mapping(detector.runtime.architecture.pixel_mapping).read(),
            2 * LEAST_WEIGHT * detector.min_score,
            [name for name in self.classes if name in detector.classes],
        )
        pairs = zip(samples, progress(found, "Teacher", len(samples)), strict=True)
        return {sample.fingerprint: self._rows(each) for sample, each in pairs}

    def _rows(self, found: Detections) -> Tensor:
        labels = [self.classes.index(name) for name in found.names]
        return torch.from_numpy(np.column_stack([found.boxes, found.scores, labels]))

    def _identity(self) -> str:
        status = self.file.stat()
        facts = str(self.file.absolute()), status.st_size, status.st_mtime_ns, self.classes
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]
