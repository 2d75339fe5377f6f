top_k:
  _target_: lightning.pytorch.callbacks.ModelCheckpoint
  dirpath: null  # checkpoints/top_k in the run folder
  monitor: val/map
  mode: max
  save_top_k: 3
  save_on_train_epoch_end: false
  filename: step{step}-map{val/map:.3f}
  auto_insert_metric_name: false  # an = in a file's name would need quoting
