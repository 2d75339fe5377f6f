"""Which images `evaluate` scores, given what the model has trained on."""

from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from yolo_lightning.data.near_copies import earlier_look_alikes
from yolo_lightning.data.samples import DataSet, Request
from yolo_lightning.data.source import DataSource
from yolo_lightning.errors import UserError
from yolo_lightning.models.provenance import Provenance
from yolo_lightning.workflows import format1


class ChosenSplit(NamedTuple):
    data: DataSet
    name: str  # one of the data's splits, or "all"
    learnt: frozenset[str] = frozenset()  # the fingerprints of the model's training images
    notes: tuple[str, ...] = ()


def choose_split(
    source: DataSource, split: str, provenance: Provenance | None = None, model: Path | None = None
) -> ChosenSplit:
    """`auto` is test, or else val, or else all, without the images that the model trained on."""
    request = Request(None if split == "all" else split, images=provenance is not None)
    learnt, old = provenance.training_images() if provenance else frozenset(), False
    if provenance and model and not provenance.complete:
        data, learnt = format1.data_of_model(source, request, learnt, model)
        old = True
    elif split == "auto":
        data = source.load_as_given(request)
    else:  # as in training, where `init_from` or a teacher may have moved the hold-out
        data = source.load(request, trained_on=learnt)
    data.problems.raise_errors()
    if split != "auto":
        if split != "all" and split not in data.splits:
            raise UserError(f"split: the data has no {split} split ({data.description}).")
        return ChosenSplit(data, split, learnt)

    name = next((each for each in ("test", "val") if each in data.splits), "train")
    samples = data.splits.get(name, [])
    seen = np.array([sample.fingerprint in learnt for sample in samples], bool)
    # Format 1 trained on copies of its test images, and its scores should stay as they were.
    if not seen.any() or (old and name != "train"):
        return ChosenSplit(data, "all" if name == "train" else name, learnt)
    if seen.all():
        raise UserError(
            f"The model has trained on all {len(samples):,} images of the {name} split "
            f"({data.description}). To score them anyway, add split={name}."
        )
    notes = [f"{seen.sum():,} {name} images that the model has trained on are left out"]
    if alike := earlier_look_alikes(samples, ~seen):
        notes.append(f"{len(alike):,} of the scored images are near-copies of those")
    unseen = [sample for sample, known in zip(samples, seen, strict=True) if not known]
    if name == "train":  # the rest of it is what training held out, and what was added since
        trained = [sample for sample, known in zip(samples, seen, strict=True) if known]
        return ChosenSplit(
            replace(data, splits={name: trained, "val": unseen}), "val", learnt, (*notes,)
        )
    return ChosenSplit(replace(data, splits=data.splits | {name: unseen}), name, learnt, (*notes,))
