# @package _global_
data:
  _target_: yolo_lightning.data.custom.Custom
  root: ???
  # Recognised from the folder when null.
  format: null
  images: null
  names: null
  train: null
  val: null
  test: null
  image_size: 448
  batch_size: 16
  val_fraction: 0.1
  split_seed: 0
  workers: null

trainer:
  max_epochs: 50
