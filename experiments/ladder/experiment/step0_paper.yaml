# @package _global_
defaults:
  - override /model: yolo_resnet18

data: {image_size: 224, batch_size: 8}
