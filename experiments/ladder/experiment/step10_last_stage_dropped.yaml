# @package _global_
defaults:
  - step09_convnext
  - _self_

model:
  trunk: {drop_stages: 1}
