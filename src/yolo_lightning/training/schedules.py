"""Learning rate schedules: the share of `optimizer.lr` to use at a share of the run."""

import math
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

Fraction = Annotated[float, Field(ge=0, le=1)]


class Schedule(BaseModel):
    """A linear rise from `warmup_from` over the first `warmup` of the run, and then `decay`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    warmup: Fraction
    warmup_from: Fraction

    def __call__(self, progress: float) -> float:
        if progress < self.warmup:
            return self.warmup_from + (1 - self.warmup_from) * progress / self.warmup
        return self.decay(progress)

    def decay(self, progress: float) -> float:
        return 1.0


class Steps(Schedule):
    """A tenth of the rate after each stage. `stages` are lengths in proportion to each other."""

    stages: Annotated[tuple[Annotated[float, Field(gt=0)], ...], Field(min_length=1)]

    def decay(self, progress: float) -> float:
        ends = (sum(self.stages[:n]) / sum(self.stages) for n in range(1, len(self.stages)))
        return 0.1 ** sum(progress >= end for end in ends)


class Cosine(Schedule):
    final: Fraction

    def decay(self, progress: float) -> float:
        angle = math.pi * (progress - self.warmup) / max(1 - self.warmup, 1e-9)
        return self.final + (1 - self.final) * (1 + math.cos(angle)) / 2


class Linear(Schedule):
    """The full rate until `hold` of the run is done, and then a straight line to `final`."""

    hold: Annotated[float, Field(ge=0, lt=1)]
    final: Fraction

    def decay(self, progress: float) -> float:
        return self.final + (1 - self.final) * min(1, (1 - progress) / (1 - self.hold))
