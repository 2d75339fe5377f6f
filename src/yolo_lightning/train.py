"""Train a detector, then score it."""

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.job import run_job as task


def main() -> None:
    run_command("train", task)


if __name__ == "__main__":
    main()
