# @package _global_
defaults:
  - step7_one_box
  - _self_

model: {freeze: true, cached_views: 2}
