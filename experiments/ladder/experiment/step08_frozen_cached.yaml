# @package _global_
defaults:
  - step07_one_box
  - _self_

model: {freeze: true, cached_views: 2}
