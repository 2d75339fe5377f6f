"""A checkpoint's network, run by PyTorch."""

import threading

import numpy as np
import torch
from torch import Tensor, nn

from yolo_lightning.errors import UserError
from yolo_lightning.inference.optimised import Optimised
from yolo_lightning.inference.search import decode
from yolo_lightning.models.network import AnyPrediction, Yolo
from yolo_lightning.system.hardware import best_device

MAX_GRAPHS = 4  # one for each input shape, and each holds its own memory


class Decoded(nn.Module):
    """A network with its decoding: what is run here, and what is exported."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        return decode(self.network(images))


class TorchRuntime:
    """Takes `network` over, and changes it."""

    def __init__(self, network: Yolo, device: str | None, precision: str | None) -> None:
        self.architecture, self.provenance = network.architecture, network.provenance
        try:
            self.device = torch.device(device) if device else best_device()
            torch.empty(0, device=self.device)
        except (RuntimeError, AssertionError) as error:
            raise UserError(f"device: cannot use {device}: {error}") from error
        optimised = Optimised(network, self.device, precision)
        self.model, self.precision = Decoded(optimised).eval(), optimised.precision
        self.graphs: dict[torch.Size, _Graph] = {}
        self.lock = threading.Lock()

    @torch.inference_mode()
    def __call__(self, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        batch = torch.from_numpy(images)
        with self.lock:
            # A GPU computes one image in less time than Python takes to launch the kernels.
            room = batch.shape in self.graphs or len(self.graphs) < MAX_GRAPHS
            if self.device.type == "cuda" and len(batch) == 1 and room:
                with torch.cuda.device(self.device):
                    if batch.shape not in self.graphs:
                        self.graphs[batch.shape] = _Graph(self.model, batch.to(self.device))
                    boxes, scores = self.graphs[batch.shape](batch)
            else:
                boxes, scores = self.model(batch.to(self.device))
            return boxes.cpu().numpy(), scores.cpu().numpy()

    @torch.inference_mode()
    def predict(self, images: np.ndarray) -> AnyPrediction:
        """The network's outputs before decoding."""
        with self.lock:
            return self.model.network(torch.from_numpy(images).to(self.device))


class _Graph:
    """A model's kernels, recorded once for one input shape."""

    def __init__(self, model: nn.Module, example: Tensor) -> None:
        self.input, self.graph = example, torch.cuda.CUDAGraph()
        stream = torch.cuda.Stream()
        stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(stream):
            for _ in range(3):  # libraries set themselves up on first use, which cannot be recorded
                model(example)
        torch.cuda.current_stream().wait_stream(stream)
        # By default all recordings share a stream of the first device, and forbid other threads.
        with torch.cuda.graph(self.graph, stream=stream, capture_error_mode="thread_local"):
            self.outputs = model(example)

    def __call__(self, batch: Tensor) -> tuple[Tensor, Tensor]:
        self.input.copy_(batch)
        self.graph.replay()
        return self.outputs
