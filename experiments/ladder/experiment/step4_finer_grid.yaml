# @package _global_
defaults:
  - step3_iou_loss
  - _self_

model: {grid_size: 14}
