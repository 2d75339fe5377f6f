# @package _global_
defaults:
  - step03_iou_loss
  - _self_

model: {grid_size: 14}
