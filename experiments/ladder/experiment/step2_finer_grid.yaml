# @package _global_
defaults:
  - step1_convolutional_head
  - _self_
  - override /loss: iou

model:
  trunk: {passthrough: true}
  grid_size: 14
  boxes_per_cell: 1
  reach: 1.5
