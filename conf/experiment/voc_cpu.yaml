# @package _global_
# finetune's recipe, sized for VOC2007 and an hour on two CPU cores.
defaults:
  - finetune
  - _self_
  - override /data: voc2007

model:
  trunk: {drop_stages: 0}
  head: {filters: 192}
  freeze: 0.6
augment:
  size: 320
data:
  image_size: 352
  batch_size: 8
  val_fraction: 0.0
trainer:
  max_epochs: 5
