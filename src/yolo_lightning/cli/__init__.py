"""What the commands share: Hydra, run folders and processes. Nothing here imports torch early."""
