"""Batches from any DataLoader that follows torchvision's convention for detection."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from yolo_lightning.boxes import Objects, has_area
from yolo_lightning.data.batch import Batch, BatchPlan
from yolo_lightning.errors import UserError
from yolo_lightning.framing import input_size, resize, size_of, stack
from yolo_lightning.images import as_image

_CONVENTION = (
    "A batch should be (images, targets): images as (3, height, width) tensors from 0 to 1, "
    'not normalised, and for each a dict with "boxes" (xyxy in pixels) and "labels".'
)


def from_torchvision(given: Any, side: int, classes: int, dense: bool = False) -> Batch:
    """`given` is (images, targets), or images alone."""
    labelled = isinstance(given, list | tuple) and len(given) == 2 and not _is_image(given[1])
    images, targets = given if labelled else (given, None)
    if isinstance(images, list | tuple) and len(images) == 1 and not _is_image(images[0]):
        images = images[0]  # a TensorDataset's batch
    if isinstance(targets, Mapping):  # stacked by the default collate_fn
        targets = [{key: targets[key][n] for key in targets} for n in range(len(images))]
    pixels = [_pixels(image) for image in images]
    sizes = list(map(size_of, pixels))
    nothing: dict[str, list[int]] = {"boxes": [], "labels": []}
    objects = [_objects(each, classes) for each in targets or [nothing] * len(pixels)]
    for each, size in zip(objects, sizes, strict=True):
        each.boxes.clip(0, (*size, *size), out=each.boxes)
    inputs = [resize(image, input_size(size_of(image), side, dense)) for image in pixels]
    plan = BatchPlan(list(range(len(pixels))))
    objects = [each[has_area(each.boxes)] for each in objects]
    batch = Batch(plan, torch.from_numpy(stack(inputs)), objects, sizes)
    if dense:
        batch.extents, batch.originals = (
            list(map(size_of, inputs)),
            [image.view for image in pixels],
        )
    return batch


def _is_image(value: Any) -> bool:
    return isinstance(value, Tensor) and value.ndim == 3


def _pixels(image: Any) -> np.ndarray:
    if not _is_image(image) or len(image) not in (1, 3):
        shape = tuple(getattr(image, "shape", ()))
        raise UserError(f"An image is {type(image).__name__} {shape}. {_CONVENTION}")
    image = image.detach().cpu()
    if image.is_floating_point():
        low, high = image.aminmax()
        if not -0.1 <= low <= high <= 1.1:  # resizing can overshoot a little
            raise UserError(f"An image has values from {low:.3g} to {high:.3g}. {_CONVENTION}")
        image = (image.float() * 255).round_().clamp_(0, 255).byte()
    return np.ascontiguousarray(as_image(image.permute(1, 2, 0).numpy()))


def _objects(target: Any, classes: int) -> Objects:
    if not isinstance(target, Mapping) or not {"boxes", "labels"} <= target.keys():
        raise UserError(f"A target is {target!r:.60}. {_CONVENTION}")
    if (layout := getattr(target["boxes"], "format", None)) and layout.name != "XYXY":
        raise UserError(f"A target's boxes are {layout.name}. {_CONVENTION}")

    def column(key: str, dtype: torch.dtype) -> np.ndarray:
        value = target.get(key, [0] * len(target["labels"]))
        return torch.as_tensor(value).detach().cpu().to(dtype, copy=True).numpy()

    boxes, labels = column("boxes", torch.float64).reshape(-1, 4), column("labels", torch.int64)
    if len(boxes) != len(labels) or not (boxes[:, 2:] >= boxes[:, :2]).all():
        raise UserError(f"A target has boxes {boxes.tolist()!r:.60}. {_CONVENTION}")
    for label in labels[(labels < 0) | (labels >= classes)]:
        raise UserError(
            f"A target has the label {label}, but labels are indices into the module's classes: "
            f"0 to {classes - 1}, with none for the background."
        )
    crowd = column("iscrowd", torch.bool)
    return Objects(boxes, labels, crowd | column("difficult", torch.bool), crowd)
