# @package _global_
# An experiment made of this project's own parts.
defaults:
  - override /data: rings
  - override /model: strided
  - override /optimizer: adamw
  - override /schedule: cosine

loss:
  _target_: rings.loss.BalancedLoss
module:
  _target_: rings.module.CountingModule
callbacks:
  gradient_norm:
    _target_: rings.callback.GradientNorm
optimizer:
  lr: 1.0e-2
trainer:
  max_epochs: 10
