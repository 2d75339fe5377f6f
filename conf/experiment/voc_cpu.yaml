# @package _global_
# VOC2007 on two CPU cores. One grid without anchors, but not the paper's network.
defaults:
  - finetune
  - override /data: voc2007
  - _self_

model:
  trunk: {model: convnext_tiny.fb_in22k_ft_in1k, fit_grid: false}
  freeze: 0.82  # all but the last stage
  grid_size: 18
data:
  image_size: 288
  val_fraction: 0.0
trainer:
  max_epochs: 6
