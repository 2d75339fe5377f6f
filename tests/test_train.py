import urllib.error

import pytest
import torch
from helpers import (
    TINY,
    TINY_MODEL,
    results,
    voc_xml,
    weights,
    write,
    write_image,
    write_voc_folder,
)
from hydra import compose, initialize_config_dir

from yolo_lightning import Detector
from yolo_lightning.cli.config import resolve
from yolo_lightning.data.batch import BatchPlan
from yolo_lightning.data.batches import BatchDataset
from yolo_lightning.data.shapes import Shapes
from yolo_lightning.data.source import DataSource
from yolo_lightning.system.components import build
from yolo_lightning.system.presets import CONF
from yolo_lightning.system.run_folder import RunFolder
from yolo_lightning.training.module import YoloModule
from yolo_lightning.training.scorer import Scorer
from yolo_lightning.workflows.training.loggers import make_loggers
from yolo_lightning.workflows.training.trainer import make_trainer

CHOICES = [
    f"{path.parent.name}={path.stem}"
    for path in sorted(CONF.glob("*/*.yaml"))
    if not path.stem.startswith("_")
]


FINETUNED = [f"experiment={name}" for name in ("frozen", "finetune", "realtime")]
SHAPES = Shapes(train_images=2, val_images=1, test_images=1).load().splits["train"]


def composed(*overrides):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return resolve(compose("train", list(overrides)))


def is_dense(choice):
    with initialize_config_dir(str(CONF), version_base="1.3"):
        return compose("train", [choice]).model.get("dense", False)


@pytest.mark.parametrize("choice", CHOICES)
def test_every_config_builds_a_network_that_its_loss_can_train(choice, tmp_path):
    dense = choice in ("loss=aligned", "augment=crops") or is_dense(choice)
    small = "data.image_size=32", "model.pretrained=false", "model.freeze=false"
    small += (
        "model.cached_views=0",
        "++model.trunk.drop_stages=0" if choice in FINETUNED else "seed=0",
    )
    small += ("model=dense", "loss=aligned") if dense else ("model.grid_size=2",)
    small += ("augment=crops", "augment.size=64") * dense
    config = composed(choice, *small, *["data.root=."] * (choice == "data=custom"))
    parts = {key: config[key] for key in ("loss", "optimizer", "schedule", "metric")}
    module = YoloModule(config["model"], ["a", "b"], 32, **parts)
    batch = BatchDataset(SHAPES, 32, module.encode, build(config, "augment"), None, dense)[
        BatchPlan([0, 1], (0,))
    ]
    batch.targets[..., 5].clamp_(max=1)
    module.loss_terms(module.predict_grid(batch), batch)["loss"].backward()
    assert 0 < module.network.head.output.weight.grad.norm() < torch.inf
    config["data"]["batch_size"] = 2
    assert isinstance(build(config, "data"), DataSource)
    folder = RunFolder(tmp_path)
    assert make_loggers(config, folder) and make_trainer(config, folder, "", False)


def test_the_paper_experiment_is_the_papers_setting():
    config = composed("experiment=paper")
    model, data, trainer = config["model"], config["data"], config["trainer"]
    assert (model["trunk"]["layers"], model["head"]["layers"]) == ("yolo", "yolo")
    assert (model["batch_norm"], model["calm_start"], model["dropout"]) == (False, False, 0.5)
    assert (data["years"], data["val_fraction"]) == ([2007, 2012], 0)
    assert (data["image_size"], data["batch_size"]) == (448, 64)
    assert (trainer["max_epochs"], trainer["gradient_clip_val"]) == (135, None)


def test_the_command_line_beats_the_experiment_which_beats_the_data():
    config = composed("experiment=paper", "data=shapes", "model=fast_yolo", "data.batch_size=3")
    assert (config["data"]["image_size"], config["trainer"]["max_epochs"]) == (448, 135)
    assert (config["data"]["batch_size"], config["model"]["trunk"]["layers"]) == (3, "fast_yolo")


def test_a_run_learns_and_fills_its_folder(command, tmp_path, capsys):
    command("train", *TINY, "trainer.max_epochs=6", "hydra.run.dir=run")
    folder, scored = RunFolder(tmp_path / "run"), results(tmp_path / "run")
    rows = [row for row in folder.read_metrics() if "train/loss" in row]

    assert [int(row["step"]) for row in rows] == [4, 8, 12, 16, 20, 24]
    # Pinned: a change here changes everyone's results.
    losses = [float(row["train/loss"]) for row in rows]
    assert (losses[0], losses[-1]) == pytest.approx((1.3617, 1.2329), rel=5e-3)
    assert [float(row["lr"]) for row in rows] == pytest.approx([1e-2] * 3 + [1e-3, 1e-4, 1e-4])
    for stage in ("train", "val"):
        terms = ["centre", "size", "object", "no_object", "class"]
        total = sum(float(rows[0][f"{stage}/{term}"]) for term in terms)
        assert total == pytest.approx(float(rows[0][f"{stage}/loss"]))
    assert scored["val_map"] == max(float(row["val/map"]) for row in rows)
    assert (scored["split"], scored["images"], scored["protocol"]) == ("test", 9, "voc07")
    assert scored["map"] == pytest.approx(sum(scored["ap"].values()) / 3)
    assert scored["parameters"] == sum(
        value.numel()
        for key, value in weights(folder.path).items()
        if key.endswith(("ght", "bias"))
    )
    assert (folder.plots / "learning_curves.png").stat().st_size > 0
    out, err = capsys.readouterr()
    assert str(folder.best) in out and "VOC2007 11-point" in out and not err


def test_best_is_chosen_on_validation_and_test_is_scored_once(command, tmp_path, monkeypatch):
    scripted, splits, seen = iter([0.1, 0.7, 0.2, 0.7, 0.9]), [], []
    finish, predict = Scorer.finish, YoloModule.predict_grid

    def score(self, split):
        score, min_score = finish(self, split)
        splits.append(score["images"])
        return score | {"map": next(scripted)}, min_score

    def spy(self, batch):
        if not self.training and batch.plan.indices[0] == 0:
            seen.append(getattr(self.network, "network", self.network).head.output.weight.clone())
        return predict(self, batch)

    monkeypatch.setattr(Scorer, "finish", score)
    monkeypatch.setattr(YoloModule, "predict_grid", spy)
    command("train", *TINY, "trainer.max_epochs=3", "hydra.run.dir=run")

    assert splits == [7, 7, 7, 7, 9]
    assert results(tmp_path / "run")["val_map"] == 0.7
    assert torch.equal(seen[3], seen[1]) and torch.equal(seen[4], seen[1])
    assert torch.equal(weights(tmp_path / "run", "best")["network.head.output.weight"], seen[1])
    assert torch.equal(weights(tmp_path / "run", "last")["network.head.output.weight"], seen[2])


def test_without_validation_best_is_the_final_weights(command, tmp_path):
    command("train", *TINY, "data.val_images=0", "data.val_fraction=0", "hydra.run.dir=run")
    torch.testing.assert_close(weights(tmp_path / "run", "best"), weights(tmp_path / "run"))
    assert results(tmp_path / "run")["val_map"] is None


def test_final_weights_are_validated_when_steps_end_the_run(command, tmp_path):
    command("train", *TINY, "trainer.max_steps=2", "hydra.run.dir=run")
    assert [
        row["step"] for row in RunFolder(tmp_path / "run").read_metrics() if "val/map" in row
    ] == ["2"]


def test_decay_spares_biases_and_clipping_works_with_a_fused_optimizer(command, tmp_path):
    settings = "trainer.precision=bf16-mixed", "optimizer.momentum=0", "trainer.max_steps=1"
    command("train", *TINY, *settings, "optimizer.lr=0", "hydra.run.dir=a")
    clipped = "trainer.gradient_clip_val=0.5", "optimizer.weight_decay=0", "optimizer.lr=1"
    command("train", *TINY, *settings, *clipped, "hydra.run.dir=b")
    a, b = weights(tmp_path / "a"), weights(tmp_path / "b")
    moved = [(a[key] - b[key]).flatten() for key in a if key.endswith(("weight", "bias"))]
    assert torch.cat(moved).norm() == pytest.approx(0.5 * 0.1, rel=1e-3)  # a tenth, in warm-up

    groups = torch.load(tmp_path / "a/checkpoints/last.ckpt")["optimizer_states"][0]["param_groups"]
    shape = [(len(group["params"]), group["weight_decay"], group["fused"]) for group in groups]
    assert shape == [(6, 5e-4, True), (10, 0, True)]


def test_a_frozen_trunk_keeps_its_weights_and_statistics(command, tmp_path, capsys):
    command("train", *TINY, "hydra.run.dir=a")
    root = write_voc_folder(tmp_path / "my data, (é)=1")
    start = "init_from=a/checkpoints/last.ckpt", "model.freeze=true"
    command("train", *TINY_MODEL, "data=custom", f"data.root={root}", *start, "hydra.run.dir=b")
    a, b = weights(tmp_path / "a"), weights(tmp_path / "b")
    for key in a:
        assert torch.equal(a[key], b[key]) == key.startswith("network.trunk"), key
    assert "left out: none; new classes: cat, dog" in capsys.readouterr().out
    assert list(results(tmp_path / "b")["ap"]) == ["cat", "dog"]


def test_divergence_stops_the_run_and_is_recorded(refusal, tmp_path):
    wild = "optimizer.lr=1e9", "trainer.gradient_clip_val=null"
    assert "Training diverged" in refusal("train", *TINY, *wild, "hydra.run.dir=run")
    assert results(tmp_path / "run")["status"] == "diverged"
    assert not (tmp_path / "run/checkpoints/last.ckpt").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("loss.lambda_cord=1", "no setting loss.lambda_cord. Did you mean loss.lambda_coord?"),
        ("lr=1", "Did you mean optimizer.lr?"),
        ("model=fastyolo", "fast_yolo"),
        ("+loss.lambda=1", "loss.lambda: Unexpected"),
        ("+model.depth=1", "model.depth: Extra"),
        ("+trainer.epochs=1", "trainer.epochs is not an argument"),
        ("data.batch_size=0", "data.batch_size: Input should be greater than 0"),
        ("model.dropout=half", "model.dropout: Input should be a valid number"),
        ("optimizer.lr=-1", "optimizer: Invalid learning rate"),
        ("optimizer.lr=fast", "optimizer: "),
        ("trainer.max_epochs=0", "trainer.max_epochs"),
        ("trainer.devices=0", "trainer.devices"),
        ("trainer.precision=8", "trainer: Precision"),
        ("trainer.accumulate_grad_batches=99", "cannot be divided into 99 parts"),
        ("seed=-1", "seed: "),
        ("data=custom", "data.root is needed"),
        ("data=custom data.root=nowhere", "there is no folder"),
        ("data=voc2007", "data.download=true"),
        ("experiment=paper", "allow_scratch=true"),
        ("model.freeze=true", "model.freeze would keep random weights"),
        ("model.pretrained=true", "no weights to download"),
        ("init_from=nothing.ckpt", "nothing.ckpt: there is no checkpoint"),
        ("resume=nothing", "is not a run folder"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(refusal, tmp_path, arguments, message):
    settings = TINY_MODEL if arguments.startswith(("data=", "experiment")) else TINY
    assert message in refusal("train", *settings, *arguments.split(), "hydra.run.dir=run")
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("annotations/4.xml", "<annotation><object>", "4.xml: this is not well-formed XML"),
        ("test.txt", "", "test.txt: the test split has no annotated images"),
    ],
)
def test_bad_data_is_named_before_training(refusal, tmp_path, file, content, message):
    write(write_voc_folder(tmp_path / "data") / file, content)
    arguments = "data=custom", "data.root=data", "hydra.run.dir=run"
    assert message in refusal("train", *TINY_MODEL, *arguments)
    assert not (tmp_path / "run").exists()


def write_devkit(root, year, image_set, count):
    names = [f"{year}_{image_set}_{index}" for index in range(count)]
    write(root / f"VOC{year}/ImageSets/Main/{image_set}.txt", "\n".join(names))
    for name in names:
        write_image(root / f"VOC{year}/JPEGImages/{name}.jpg")
        write(root / f"VOC{year}/Annotations/{name}.xml", voc_xml(("cow", 5, 5, 30, 30)))


def test_voc_downloads_what_it_lacks_on_request(command, tmp_path, monkeypatch, capsys):
    def download(place, year, image_set, download):
        asked.append((year, image_set))
        write_devkit(place / "VOCdevkit", year, image_set, 5)

    asked = []
    monkeypatch.setattr("torchvision.datasets.voc.VOCDetection", download)
    write_devkit(tmp_path / "data/VOCdevkit", 2007, "trainval", 4)
    arguments = "experiment=paper", "allow_scratch=true", "data.download=true", "optimizer.lr=1e-4"
    command("train", *TINY_MODEL, *arguments)
    assert asked == [("2012", "trainval"), ("2007", "test")]
    assert "images: 9 train, 5 test" in capsys.readouterr().out


def test_a_server_that_is_down_says_where_the_archives_go(refusal, tmp_path, monkeypatch):
    def down(*_, **__):
        raise urllib.error.URLError("no route")

    monkeypatch.setattr("torchvision.datasets.voc.download_and_extract_archive", down)
    message = refusal("train", "data=voc2007", "data.download=true")
    assert "VOCtrainval_06-Nov-2007.tar" in message and f"put it in {tmp_path / 'data'}" in message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["data.image_size=4096"], "the fully connected head takes up to 2048 px"),
        (["data.image_size=2048", "model.head.layers=yolo"], "the limit is 1,000,000,000"),
        (["data.image_size=2048", "data.batch_size=4096"], "A batch needs at least"),
    ],
)
def test_what_cannot_fit_in_memory_is_refused(refusal, settings, message):
    assert message in refusal("train", *TINY, "data.train_images=4096", *settings)


def test_a_score_is_that_of_the_model_as_it_ships(command, tmp_path, monkeypatch):
    for place in "inference.optimised", "workflows.training.trainer":
        monkeypatch.setattr(f"yolo_lightning.{place}.best_dtype", lambda _: torch.bfloat16)
    monkeypatch.setattr("yolo_lightning.inference.optimised.pack", lambda *_: None)  # on any CPU
    for trained_in, precision in ("null", "bf16"), ("32-true", "fp32"):
        settings = f"trainer.precision={trained_in}", "trainer.max_epochs=6"
        command("train", *TINY, *settings, f"hydra.run.dir={precision}")
        command(
            "evaluate",
            f"checkpoint={precision}",
            "data.test_images=9",
            f"hydra.run.dir={precision}-out",
        )
        trained, scored = results(tmp_path / precision), results(tmp_path / f"{precision}-out")
        assert trained["map"] == pytest.approx(scored["map"]) != 0
        runtime = Detector.load(tmp_path / precision).runtime
        assert trained["precision"] == runtime.precision == precision
        # Outputs that went through bf16 would survive another rounding to it.
        offsets = runtime.model.network(torch.zeros(1, 32, 32, 3, dtype=torch.uint8)).offsets
        assert (offsets.bfloat16() != offsets).float().mean() > 0.9
