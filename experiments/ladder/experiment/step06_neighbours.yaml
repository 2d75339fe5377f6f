# @package _global_
defaults:
  - step05_passthrough
  - _self_

model: {reach: 1.5}
