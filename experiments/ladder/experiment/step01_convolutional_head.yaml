# @package _global_
defaults:
  - step00_paper
  - _self_
  - override /model: convolutional

model:
  trunk: {model: resnet18.a1_in1k, passthrough: false}
