# @package _global_
data:
  _target_: yolo_lightning.data.shapes.Shapes
  train_images: 4096
  val_images: 256
  test_images: 512
  image_size: 96
  batch_size: 64
  val_fraction: 0.1
  split_seed: 0
  workers: null

trainer:
  max_epochs: 10
