"""Starting a network from another's weights."""

import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.folding import fold_blocks
from yolo_lightning.models.layers import ConvBlock
from yolo_lightning.models.network import Yolo


@torch.no_grad()
def transfer(source: Yolo, network: Yolo) -> str:
    """Copy every layer that means the same in both networks, and say what was left out."""
    theirs, ours = source.architecture, network.architecture
    cuts = dict.fromkeys(["passthrough", "drop_stages"])  # they change no layer's meaning
    shorter = theirs.trunk.get("drop_stages", 0) > ours.trunk.get("drop_stages", 0)
    if theirs.trunk | cuts != ours.trunk | cuts or shorter:
        raise UserError(f"its trunk is {theirs.trunk}, but the model's is {ours.trunk}.")
    if not ours.batch_norm:
        fold_blocks(source)
    elif not theirs.batch_norm and any(isinstance(each, ConvBlock) for each in source.trunk):
        raise UserError(
            "it has no batch norm, and new norms would undo it. Add model.batch_norm=false."
        )
    network.set_normalisation(theirs.mean, theirs.std)
    network.provenance = source.provenance

    outputs = ("classes", "grid_size", "boxes_per_cell", "bounded")
    same_output = all(getattr(theirs, key) == getattr(ours, key) for key in outputs)
    offered = _layers(source)
    loaded, left_out = 0, []
    for name, layer in _layers(network).items():
        other = offered.get(name, {})
        fits = (
            (name.startswith("trunk.") or theirs.head == ours.head)
            and (name != "head.output" or same_output)
            and all(key in other and other[key].shape == own.shape for key, own in layer.items())
        )
        if not fits:
            left_out.append(name)
            continue
        loaded += 1
        for key, own in layer.items():
            own.copy_(other[key])
    return f"loaded {loaded} layers; left out: {', '.join(left_out) or 'none'}"


def _layers(network: nn.Module) -> dict[str, dict[str, Tensor]]:
    layers: dict[str, dict[str, Tensor]] = {}
    for full_name, tensor in network.state_dict().items():
        name, _, key = full_name.rpartition(".")
        layers.setdefault(name, {})[key] = tensor
    return layers
