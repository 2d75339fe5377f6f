# @package _global_
loss:
  _target_: yolo_lightning.losses.iou.IouLoss
  lambda_coord: 4.0
  lambda_noobj: 1.0

model:
  bounded: true
