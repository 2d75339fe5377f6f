# @package _global_
# For your own data. Still one grid without anchors, but not the paper's network or loss.
defaults:
  - override /model: dense
  - override /loss: aligned
  - override /optimizer: muon
  - override /schedule: linear
  - override /augment: crops

model:
  trunk: {drop_stages: auto}
  freeze: 0.2  # ConvNeXt-T's stem and first stage
  freeze_depthwise: true
data:
  image_size: auto
  batch_size: auto
metric:
  nms_iou: auto
trainer:
  max_epochs: auto
  check_val_every_n_epoch: auto
  gradient_clip_val: 5.0
callbacks:
  weight_averaging:
    _target_: yolo_lightning.training.callbacks.RampedAveraging
    decay: 0.999
