"""What `train` and `pretrain` do in each process of a job. `run.py` is the whole of it."""
