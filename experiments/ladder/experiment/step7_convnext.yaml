# @package _global_
defaults:
  - step6_weight_averaging
  - _self_

model:
  trunk: {model: convnext_tiny.fb_in22k_ft_in1k}
  freeze: 0.2
  freeze_depthwise: true
