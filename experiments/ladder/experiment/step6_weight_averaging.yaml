# @package _global_
defaults:
  - step5_crops
  - _self_
  - override /schedule: linear

callbacks:
  weight_averaging:
    _target_: yolo_lightning.training.callbacks.RampedAveraging
    decay: 0.999
