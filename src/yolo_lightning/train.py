"""Train a detector, then score it."""

from yolo_lightning.cli.training import run_training_command


def main() -> None:
    run_training_command("train")


if __name__ == "__main__":
    main()
