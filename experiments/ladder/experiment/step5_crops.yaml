# @package _global_
defaults:
  - step4_muon
  - _self_
  - override /augment: crops

model:
  trunk: {drop_stages: auto}
data: {image_size: auto, batch_size: auto}
