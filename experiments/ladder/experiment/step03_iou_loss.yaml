# @package _global_
defaults:
  - step02_adamw_cosine
  - override /loss: iou
