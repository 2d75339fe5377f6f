_target_: yolo_lightning.data.augment.Augmentation
jitter: 0.2
flip: 0.5
saturation: 1.5
exposure: 1.5
extra: []
