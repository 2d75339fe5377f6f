# @package _global_
defaults:
  - override /model: yolo_resnet18
