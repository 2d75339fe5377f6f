"""Train a trunk as a classifier, for `train init_from=` to start from."""

from yolo_lightning.cli.entry import run_command
from yolo_lightning.cli.job import run_job as task


def main() -> None:
    run_command("pretrain", task)


if __name__ == "__main__":
    main()
