# @package _global_
defaults:
  - step5_passthrough
  - _self_

model: {reach: 1.5}
