"""Any timm model as a trunk."""

import timm
from pydantic import validate_call
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.trunks import Trunk


class LastFeatures(nn.Module):
    def __init__(self, channels_last: bool) -> None:
        super().__init__()
        self.channels_last = channels_last

    def forward(self, features: list[Tensor]) -> Tensor:
        return features[-1].permute(0, 3, 1, 2) if self.channels_last else features[-1]


@validate_call
def build(
    architecture: Architecture, pretrained: bool, model: str, fit_grid: bool = False
) -> Trunk:
    """`fit_grid` leaves out the last stage if the one before it is as fine as the grid."""
    # Only timm's own names: the name may come from a checkpoint, and must not point anywhere else.
    if not timm.is_model(model):
        raise UserError(f"model.trunk.model: timm has no model named {model!r}.")
    fine = architecture.image_size <= 16 * architecture.grid_size
    try:
        source = timm.models.get_pretrained_cfg(model)
        fixed_size = source is not None and source.fixed_input_size
        features = timm.create_model(
            model,
            pretrained=pretrained,
            features_only=True,
            out_indices=(-2 if fit_grid and fine else -1,),
            img_size=architecture.image_size if fixed_size else None,
        )
    except Exception as error:  # timm, the hub's client and its HTTP library each have their own
        raise UserError(
            f"model.trunk.model: cannot get {model!r} from timm: {error}\n"
            "Pretrained weights come from huggingface.co; model.pretrained=false does without."
        ) from error
    trunk = Trunk(features, LastFeatures(getattr(features, "output_fmt", None) == "NHWC"))
    if source is not None:
        trunk.mean, trunk.std = source.mean, source.std
    return trunk
