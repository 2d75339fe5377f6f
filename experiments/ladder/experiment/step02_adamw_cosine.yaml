# @package _global_
defaults:
  - step01_convolutional_head
  - _self_
  - override /optimizer: adamw
  - override /schedule: cosine

model: {trunk_rate: 0.1}
optimizer: {lr: 2.0e-3, weight_decay: 0.2}
trainer: {gradient_clip_val: 10.0}
