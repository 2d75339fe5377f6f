"""The settings that every choice of `data` shares, and the step that ends every load."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, PositiveInt

from yolo_lightning.data.samples import EVERYTHING, SPLITS, DataSet, Request, Sample


class DataSource(BaseModel, ABC):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    image_size: Annotated[int, Field(ge=32, le=4096)] | Literal["auto"] = 448
    batch_size: PositiveInt = 64
    workers: NonNegativeInt | None = None
    val_fraction: Annotated[float, Field(ge=0, lt=1)] = 0.1
    split_seed: int = 0

    @abstractmethod
    def read(self, request: Request) -> DataSet:
        """The splits that the data comes with."""

    def load(self, request: Request = EVERYTHING) -> DataSet:
        """The data, with a validation split taken from training if it has none."""
        data = self.read(request)
        if "val" in data.splits or "train" not in data.splits or not self.val_fraction:
            return data
        train, val = hold_out(data.splits["train"], self.val_fraction, self.split_seed)
        if not val:
            return data
        splits = data.splits | {"train": train, "val": val}
        return replace(
            data,
            held_out=True,
            splits={name: splits[name] for name in SPLITS if name in splits},
        )


def hold_out(
    samples: list[Sample], fraction: float, seed: int
) -> tuple[list[Sample], list[Sample]]:
    """Split off about `fraction` of the samples.

    Each image's side depends on its own bytes alone, so copies stay together, and adding or
    renaming files moves nothing. Only a set so small that a side would be empty is adjusted.
    """
    draws = [
        int.from_bytes(hashlib.sha256(b"%d:" % seed + sample.digest).digest()[:6], "big") / 2**48
        for sample in samples
    ]
    distinct = sorted(set(draws))
    if len(distinct) < 2:
        return samples, []
    threshold = min(max(fraction, distinct[1]), distinct[-1])
    return (
        [sample for sample, draw in zip(samples, draws, strict=True) if draw >= threshold],
        [sample for sample, draw in zip(samples, draws, strict=True) if draw < threshold],
    )
