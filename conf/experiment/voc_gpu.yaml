# @package _global_
# voc_cpu at full size, on 07+12 with all of the trunk trained. It has not been run.
defaults:
  - finetune
  - _self_
  - override /data: voc

model:
  trunk: {drop_stages: 0}
  head: {filters: 192}
  freeze: false
  freeze_depthwise: false
augment:
  size: 448
data:
  image_size: 448
  batch_size: 32
trainer:
  max_epochs: 24
