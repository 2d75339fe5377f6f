"""List the commands."""

COMMANDS = {
    "train": "train a detector, then score it; with -m, a sweep",
    "report": "compare runs or a sweep",
}

if __name__ == "__main__":
    print("Usage: python -m yolo_lightning.COMMAND [key=value ...] [--help]\n")
    for name, job in COMMANDS.items():
        print(f"  {name:<12}{job}")
