# @package _global_
defaults:
  - step04_finer_grid
  - _self_

model:
  trunk: {passthrough: true}
