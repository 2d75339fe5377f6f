"""The pretrained parts of the paper's own networks (figure 3, and the author's yolo-tiny.cfg)."""

from pydantic import validate_call

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.layers import Conv, convolutions, table_named
from yolo_lightning.models.trunks import Trunk

# fmt: off
TABLES = {
    "yolo": [
        Conv(64, 7, stride=2, pool=True),
        Conv(192, 3, pool=True),
        Conv(128, 1), Conv(256, 3), Conv(256, 1), Conv(512, 3, pool=True),
        *[Conv(256, 1), Conv(512, 3)] * 4, Conv(512, 1), Conv(1024, 3, pool=True),
        *[Conv(512, 1), Conv(1024, 3)] * 2,
    ],
    "fast_yolo": [
        *[Conv(filters, 3, pool=True) for filters in (16, 32, 64, 128, 256, 512)],
        Conv(1024, 3),
    ],
}
# fmt: on


@validate_call
def build(architecture: Architecture, pretrained: bool, layers: str | list[Conv]) -> Trunk:
    if pretrained:
        raise UserError(
            f"model.pretrained: there are no weights to download for {layers}. "
            "Give a file with init_from=, or choose model=yolo_resnet18 or model=yolo_vgg16."
        )
    table = table_named(layers, TABLES, "model.trunk.layers")
    return Trunk(*convolutions(3, table, architecture.batch_norm))
