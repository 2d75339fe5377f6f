"""A convolutional network at another input size than it was trained at."""

import math

from yolo_lightning.errors import UserError, naming_settings
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.network import Yolo


def resized(network: Yolo, side: int | None) -> Yolo:
    """A cell keeps its size in pixels, so the grid grows with the input.

    So does a box, which the network gives as a fraction of the input that it was trained at.
    """
    old = network.architecture
    if side is None or side == old.image_size:
        return network
    if old.dense:
        with naming_settings():
            network.architecture = old.at_size(side)
        return network
    refusal = f"image_size: this model runs at {old.image_size} px only, because"
    if old.head.get("name") != "convolutional":
        raise UserError(f"{refusal} its head is neither convolutional nor dense.")
    step = old.image_size // math.gcd(old.image_size, old.grid_size, network.feature_shape[1])
    if side % step:
        raise UserError(f"image_size: this model takes multiples of {step} px, and not {side}.")
    changes = {
        "image_size": side,
        "grid_size": old.grid_size * side // old.image_size,
        "size_scale": old.size_scale * old.image_size / side,
    }
    with naming_settings():
        result = Yolo(Architecture.model_validate(old.model_dump() | changes))
    try:
        result.load_state_dict(network.state_dict())
    except RuntimeError as error:
        raise UserError(f"{refusal} its trunk has weights for each position.") from error
    result.provenance = network.provenance
    return result.eval()
