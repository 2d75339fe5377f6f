"""Any timm model as a trunk."""

import logging

import timm
import torch
from pydantic import NonNegativeInt, validate_call
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.trunks import Trunk


class Stages(nn.Module):
    """Every stage's output, for a dense head."""

    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.channels_last = channels_last

    def forward(self, features: list[Tensor]) -> list[Tensor]:
        return [x.permute(0, 3, 1, 2) if self.channels_last else x for x in features]


class LastFeatures(Stages):
    """The last stage's output. A stage before it is folded to its size and stacked on it."""

    def forward(self, features: list[Tensor]) -> Tensor:  # type: ignore[override]
        *earlier, last = super().forward(features)
        if not earlier:
            return last
        fine, size = earlier[0], (2 * last.shape[2], 2 * last.shape[3])
        if fine.shape[2:] != size:
            fine = nn.functional.interpolate(fine, size, mode="bilinear")
        return torch.cat([nn.functional.pixel_unshuffle(_normed(fine), 2), _normed(last)], dim=1)


def _normed(x: Tensor) -> Tensor:
    """At every position, so that neither stage drowns the other."""
    return nn.functional.layer_norm(x.permute(0, 2, 3, 1), x.shape[1:2]).permute(0, 3, 1, 2)


def _is_no_unused_weight(record: logging.LogRecord) -> bool:
    return not record.getMessage().startswith("Unexpected keys")


@validate_call
def build(
    architecture: Architecture,
    pretrained: bool,
    model: str,
    passthrough: bool = False,
    drop_stages: NonNegativeInt = 0,
) -> Trunk:
    last, dense = -1 - drop_stages, architecture.dense
    if dense and (passthrough or drop_stages > 1):
        raise UserError("model.trunk: model=dense has no passthrough, and drops 0 or 1 stages.")
    # Only timm's own names: the name may come from a checkpoint, and must not point anywhere else.
    if not timm.is_model(model):
        raise UserError(f"model.trunk.model: timm has no model named {model!r}.")
    # A trunk has no use for the weights of the classifier, which timm warns of.
    logging.getLogger("timm.models._builder").addFilter(_is_no_unused_weight)
    try:
        source = timm.models.get_pretrained_cfg(model)
        fixed_size = source is not None and source.fixed_input_size
        features = timm.create_model(
            model,
            pretrained=pretrained,
            features_only=True,
            out_indices=tuple(range(-4 if dense else last - passthrough, last + 1)),
            img_size=architecture.image_size if fixed_size else None,
        )
    except Exception as error:  # timm, the hub's client and its HTTP library each have their own
        raise UserError(
            f"model.trunk.model: cannot get {model!r} from timm: {error}\n"
            "Pretrained weights come from huggingface.co; model.pretrained=false does without."
        ) from error
    if dense and fixed_size:
        raise UserError(f"model.trunk.model: {model} takes one size only. Use experiment=frozen.")
    channels_last = getattr(features, "output_fmt", None) == "NHWC"
    trunk = Trunk(features, (Stages if dense else LastFeatures)(channels_last))
    if source is not None:
        trunk.mean, trunk.std = source.mean, source.std
    return trunk
