import io
import logging
import os
import signal
import sys

import pytest

# No test may reach the network, or depend on a GPU or on the number of cores.
os.environ |= {
    "HF_HUB_OFFLINE": "1",
    "WANDB_ERROR_REPORTING": "false",
    "CUDA_VISIBLE_DEVICES": "",
    "OMP_NUM_THREADS": "1",
}


@pytest.fixture(autouse=True, scope="session")
def _own_cache(tmp_path_factory):
    import matplotlib

    os.environ["MPLCONFIGDIR"] = matplotlib.get_cachedir()  # or it lists the fonts again
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def command(monkeypatch, tmp_path):
    """Runs a command in this process, as `python -m yolo_lightning.NAME` would."""
    monkeypatch.chdir(tmp_path)
    handlers = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}

    def run(name, *arguments):
        module = __import__(f"yolo_lightning.{name}", fromlist=["main"])
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        module.main()

    yield run
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def refusal(command):
    """The message with which a command fails."""

    def run(name, *arguments):
        with pytest.raises(SystemExit) as exit:
            command(name, *arguments)
        assert isinstance(exit.value.code, str), "a message makes the exit status 1"
        return exit.value.code

    return run


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """A tiny network with random weights, whose boxes depend on the image."""
    import torch
    from helpers import tiny_architecture

    from yolo_lightning.data.shapes import CLASSES
    from yolo_lightning.models.checkpoint import snapshot, write_checkpoint
    from yolo_lightning.models.network import Yolo

    torch.manual_seed(0)
    network = Yolo(tiny_architecture(classes=CLASSES, batch_norm=True, calm_start=True))
    network(torch.randint(256, (4, 32, 32, 3), dtype=torch.uint8))
    network.head.output.bias.data.view(9, -1)[:, [4, 9]] = 0.7
    path = tmp_path_factory.mktemp("model") / "best.ckpt"
    write_checkpoint(path, snapshot(network))
    return path


@pytest.fixture(scope="session")
def pretrained(tmp_path_factory):
    """Settings that put a tiny timm trunk in place of one with downloaded weights."""
    import torch
    from helpers import tiny_architecture

    from yolo_lightning.models.checkpoint import snapshot, write_checkpoint
    from yolo_lightning.models.network import Yolo

    torch.manual_seed(0)
    trunk = {"name": "timm", "model": "test_convnext", "passthrough": True}
    path = tmp_path_factory.mktemp("trunk") / "trunk.ckpt"
    write_checkpoint(path, snapshot(Yolo(tiny_architecture(trunk=trunk))))
    return "++model.trunk.model=test_convnext", f"init_from={path}", "++model.head.filters=16"


@pytest.fixture
def reports(monkeypatch):
    """What Lightning logs, such as a profiler's summary."""
    stream = io.StringIO()
    handlers = [logging.StreamHandler(stream)]
    monkeypatch.setattr(logging.getLogger("lightning.pytorch"), "handlers", handlers)
    return stream
