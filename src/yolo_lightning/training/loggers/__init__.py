"""`metrics.csv`, the wandb dashboard, and keeping any logger from ending a run."""
