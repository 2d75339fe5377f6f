weight_averaging:
  _target_: yolo_lightning.training.callbacks.RampedAveraging
  decay: 0.999
