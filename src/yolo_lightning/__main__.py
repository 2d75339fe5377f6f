"""List the commands."""

COMMANDS = {
    "train": "train a detector, then score it; with -m, a sweep",
    "pretrain": "train a trunk as a classifier, for train to start from",
    "check_data": "describe a data set and its problems",
    "evaluate": "score a model, or any detector's result files",
    "predict": "detect objects in images, videos or a camera's stream",
    "export": "write slim weights, ONNX or OpenVINO",
    "report": "compare runs or a sweep",
}

if __name__ == "__main__":
    print("Usage: python -m yolo_lightning.COMMAND [key=value ...] [--help]\n")
    for name, job in COMMANDS.items():
        print(f"  {name:<12}{job}")
