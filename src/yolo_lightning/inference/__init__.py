"""Using a trained detector. Nothing here imports Lightning, Hydra or wandb."""
