# @package _global_
defaults:
  - step0_paper
  - _self_
  - override /model: convolutional
  - override /optimizer: adamw
  - override /schedule: cosine

model:
  trunk: {model: resnet18.a1_in1k, passthrough: false}
  trunk_rate: 0.1
optimizer: {lr: 2.0e-3, weight_decay: 0.05}
trainer: {gradient_clip_val: 5.0}
