"""A network's forward and backward passes, recorded once and then replayed on a GPU.

A dense network has hundreds of small kernels, which take Python longer to launch than a GPU to run.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from yolo_lightning.models.network import AnyPrediction, Yolo

WARM_UPS = 2  # libraries set themselves up on first use, which cannot be recorded


def can_record(network: Yolo) -> bool:
    """Other people's parts may decide in Python what to compute, which a replay would not see."""
    parts = network.architecture.trunk["name"], network.architecture.head["name"]
    return parts == ("timm", "dense")


class Graphed:
    """Stands in for `network` in training, where one backward pass follows each forward pass.

    A step that differs from the recorded one, say after a callback has unfrozen a layer or added a
    hook, runs as usual.
    """

    def __init__(self, network: Yolo) -> None:
        self.network = network
        self.layers, self.weights = list(network.modules()), list(network.parameters())
        self.recording: _Recording | None = None
        self.recorded: object = None

    def __call__(self, images: Tensor) -> AnyPrediction:
        if torch.compiler.is_compiling() or self._has_hooks():
            return self.network(images)
        state = self._state(images)
        if self.recording is None:
            self.recording, self.recorded = _Recording(self.network, images), state
        if state != self.recorded:
            return self.network(images)
        return self.recording(images)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # a recording cannot be copied, so a copy of its owner does without

    def _state(self, images: Tensor) -> object:
        weights = [(each.data_ptr(), each.requires_grad) for each in self.weights]
        return images.shape, weights, [each.training for each in self.layers]

    def _has_hooks(self) -> bool:
        return any(
            each._forward_pre_hooks
            or each._forward_hooks
            or each._backward_pre_hooks
            or each._backward_hooks
            for each in self.layers
        )


class _Recording:
    """Torch's `make_graphed_callables` forbids the loader's thread to pin memory meanwhile."""

    def __init__(self, network: Yolo, images: Tensor) -> None:
        self.images = images.clone()
        self.weights = [each for each in network.parameters() if each.requires_grad]
        self.forward, self.backward = torch.cuda.CUDAGraph(), torch.cuda.CUDAGraph()
        statistics = [each.clone() for each in network.buffers()]
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(WARM_UPS):
                outputs = self._outputs(network)
                self.pulls = [torch.zeros_like(each) for each in outputs]
                self._gradients(outputs)
        torch.cuda.current_stream().wait_stream(stream)
        for buffer, before in zip(network.buffers(), statistics, strict=True):
            buffer.copy_(before)

        options: dict[str, Any] = {"stream": stream, "capture_error_mode": "thread_local"}
        with torch.cuda.graph(self.forward, **options):
            outputs = self._outputs(network)
        with torch.cuda.graph(self.backward, self.forward.pool(), **options):
            gradients = self._gradients(outputs)
        self.kind, self.outputs = type(outputs), [each.detach() for each in outputs]
        used = [pair for pair in zip(self.weights, gradients, strict=True) if pair[1] is not None]
        self.weights, self.gradients = map(list, zip(*used, strict=True))

    def __call__(self, images: Tensor) -> AnyPrediction:
        self.images.copy_(images)
        return self.kind(*_Replay.apply(self, *self.weights))

    def _outputs(self, network: Yolo) -> AnyPrediction:
        # A cached half-precision weight would be replayed as it was when it was recorded.
        with torch.autocast("cuda", enabled=torch.is_autocast_enabled(), cache_enabled=False):
            return network(self.images)

    def _gradients(self, outputs: AnyPrediction) -> tuple[Tensor, ...]:
        with torch.autocast("cuda", enabled=False):
            return torch.autograd.grad(outputs, self.weights, self.pulls, allow_unused=True)


class _Replay(torch.autograd.Function):
    """It hands out copies, because the next replay overwrites the recording's own tensors."""

    @staticmethod
    def forward(ctx: Any, recording: _Recording, *_: Tensor) -> tuple[Tensor, ...]:
        ctx.recording = recording
        recording.forward.replay()
        return tuple(each.clone() for each in recording.outputs)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, *pulls: Tensor) -> tuple[Tensor | None, ...]:
        recording = ctx.recording
        torch._foreach_copy_(recording.pulls, pulls)
        recording.backward.replay()
        return None, *torch._foreach_mul(recording.gradients, 1)
