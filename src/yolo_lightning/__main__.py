"""`python -m yolo_lightning COMMAND` is `yolo-lightning COMMAND`."""

from yolo_lightning.cli.commands import main

if __name__ == "__main__":
    main()
