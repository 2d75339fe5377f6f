"""Everything that defines a detector except its weights, as plain data."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt

CLASSIFIER = {"name": "classifier"}  # the head of a network that is being pretrained


class Architecture(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    trunk: dict[str, Any]  # `name` and its options; see `parts.py`
    head: dict[str, Any]  # likewise
    classes: Annotated[tuple[str, ...], Field(min_length=1)]
    image_size: Annotated[int, Field(ge=32, le=4096)] = 448
    grid_size: Annotated[int, Field(ge=1, le=128)] = 7
    boxes_per_cell: PositiveInt = 2
    dropout: Annotated[float, Field(ge=0, lt=1)] = 0.5
    batch_norm: bool = False
    bounded: bool = False  # see `grid.bound`
    calm_start: bool = False  # begin by predicting a centred box in every cell
    size_scale: PositiveFloat = 1  # on predicted widths and heights; see `resizing.py`
    # Of RGB values in 0-1. None takes the trunk's.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    @property
    def cell_outputs(self) -> int:
        return self.boxes_per_cell * 5 + len(self.classes)
