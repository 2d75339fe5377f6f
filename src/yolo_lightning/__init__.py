"""YOLOv1 as a PyTorch Lightning and Hydra experiment framework."""
