# @package _global_
defaults:
  - step2_adamw_cosine
  - override /loss: iou
