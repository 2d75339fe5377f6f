# @package _global_
# finetune's recipe with a network small enough for a camera. It can learn from a teacher too.
defaults:
  - finetune
  - _self_

model:
  trunk: {model: mobilenetv4_conv_small.e2400_r224_in1k, drop_stages: 0}
  head: {filters: 80}
  freeze: false
  freeze_depthwise: false
  trunk_rate: 0.3
data:
  batch_size: 16
optimizer:
  lr: 3.0e-3
