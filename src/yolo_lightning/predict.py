"""Detect objects in images, videos or a camera's stream."""

from omegaconf import DictConfig

from yolo_lightning.cli.entry import new_run, run_command
from yolo_lightning.errors import naming_settings


def predict(composed: DictConfig) -> None:
    with new_run(composed) as (config, folder):
        from yolo_lightning.hardware import keep_freed_memory
        from yolo_lightning.inference.detector import Detector
        from yolo_lightning.inference.prediction import Options, Prediction

        keep_freed_memory()
        with naming_settings():
            options = Options(**config)
        settings = {key: config[key] for key in ("min_score", "nms_iou", "device", "precision")}
        detector = Detector.load(config["checkpoint"], **settings)
        Prediction(detector, folder.path, options).run(str(config["source"]))


def main() -> None:
    run_command("predict", predict)


if __name__ == "__main__":
    main()
