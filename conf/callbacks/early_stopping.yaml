early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: val/map
  mode: max
  patience: 10  # validations without a better score
  check_on_train_epoch_end: false
