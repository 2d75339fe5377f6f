"""Train a trunk as a classifier, for `train init_from=` to start from."""

from yolo_lightning.cli.training import run_training_command


def main() -> None:
    run_training_command("pretrain")


if __name__ == "__main__":
    main()
