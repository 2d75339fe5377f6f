"""Everything that defines a detector except its weights, as plain data."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, model_validator

from yolo_lightning.errors import UserError
from yolo_lightning.images import DEFAULT_MAPPING, PixelMapping

NOT_DENSE = "model=dense has no use for it. experiment=frozen and the other models do."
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
    dense: bool = False  # see `dense_grid.py`; images then keep their proportions
    pixel_mapping: PixelMapping = DEFAULT_MAPPING  # of deep and transparent images
    # Of RGB values in 0-1. None takes the trunk's.
    mean: tuple[float, ...] | None = None
    std: tuple[float, ...] | None = None

    @property
    def cell_outputs(self) -> int:
        """Of the head's layer `output`. A dense head has another layer for its boxes."""
        return self.boxes_per_cell * 5 * (not self.dense) + len(self.classes)

    def at_size(self, image_size: int) -> "Architecture":
        return Architecture.model_validate(self.model_dump() | {"image_size": image_size})

    @model_validator(mode="after")
    def _refuse_unused(self) -> "Architecture":
        for key in ("grid_size", "boxes_per_cell", "bounded", "size_scale") if self.dense else ():
            if getattr(self, key) != Architecture.model_fields[key].default:
                raise UserError(f"model.{key}: {NOT_DENSE}")
        if self.dense and self.head.get("name") in ("connected", "convolutional", "classifier"):
            raise UserError(f"model.head.name: {self.head['name']} does not go with model=dense.")
        return self
