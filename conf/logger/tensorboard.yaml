_target_: lightning.pytorch.loggers.TensorBoardLogger
save_dir: null  # the run folder
name: tensorboard
version: ""
default_hp_metric: false
