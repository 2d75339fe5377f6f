# @package _global_
defaults:
  - step4_finer_grid
  - _self_

model:
  trunk: {passthrough: true}
