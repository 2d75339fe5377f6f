# @package _global_
# It starts afresh, as a dense model refuses the settings of the paper's grid.
defaults:
  - override /model: dense
  - override /loss: aligned
  - override /optimizer: adamw
  - override /schedule: cosine

model:
  trunk: {model: resnet18.a1_in1k}
data: {image_size: 224, batch_size: 8}
optimizer: {lr: 2.0e-3, weight_decay: 0.05}
trainer: {gradient_clip_val: 5.0}
