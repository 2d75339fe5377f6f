# @package _global_
defaults:
  - step08_frozen_cached
  - _self_

model:
  trunk: {model: convnext_tiny.fb_in22k_ft_in1k}
