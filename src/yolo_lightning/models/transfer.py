"""Starting a network from another's weights."""

import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.models.architecture import Architecture
from yolo_lightning.models.folding import fold_blocks
from yolo_lightning.models.layers import ConvBlock, FullPrecision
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
    network.provenance = source.provenance.also_trained_on(())  # its thresholds no longer hold

    keys = "head", "grid_size", "boxes_per_cell", "bounded", "size_scale"
    same_cells = all(getattr(theirs, key) == getattr(ours, key) for key in keys)
    offered = _layers(source)
    loaded, left_out = 0, []
    for name, layer in _layers(network).items():
        other = offered.get(name, {})
        is_output = name == "head.output" or name.startswith("head.output.")
        if is_output and theirs.classes != ours.classes:
            # Only this package's detection heads are known to keep each cell's outputs together.
            known = same_cells and isinstance(network.head.output, FullPrecision)
            other = _by_class_name(other, theirs, layer, ours) if known else {}
        fits = (
            (name.startswith("trunk.") or theirs.head == ours.head)
            and (not is_output or same_cells)
            and all(key in other and other[key].shape == own.shape for key, own in layer.items())
        )
        if not fits:
            left_out.append(name)
            continue
        loaded += 1
        for key, own in layer.items():
            own.copy_(other[key])
    new = [name for name in ours.classes if name not in theirs.classes]
    added = f"; new classes: {', '.join(new)}" if new and "head.output" not in left_out else ""
    return f"loaded {loaded} layers; left out: {', '.join(left_out) or 'none'}{added}"


def _by_class_name(
    other: dict[str, Tensor], theirs: Architecture, own: dict[str, Tensor], ours: Architecture
) -> dict[str, Tensor]:
    """Our last layer, with the source's outputs for the boxes and for the classes that it knows."""
    boxes = ours.cell_outputs - len(ours.classes)
    shared = [name for name in ours.classes if name in theirs.classes]
    old, new = (
        [*range(boxes), *(boxes + each.classes.index(name) for name in shared)]
        for each in (theirs, ours)
    )
    result = {}
    for key, tensor in own.items():
        cells = tensor.unflatten(0, (-1, ours.cell_outputs)).clone()
        taken = other[key].unflatten(0, (-1, theirs.cell_outputs))[:, old]
        if taken.shape == cells[:, new].shape:
            cells[:, new] = taken
            result[key] = cells.flatten(0, 1)
    return result


def _layers(network: nn.Module) -> dict[str, dict[str, Tensor]]:
    layers: dict[str, dict[str, Tensor]] = {}
    for full_name, tensor in network.state_dict().items():
        name, _, key = full_name.rpartition(".")
        layers.setdefault(name, {})[key] = tensor
    return layers
