defaults: [paper, _self_]

_target_: yolo_lightning.data.crops.Crops
size: auto
zoom: 1.5
stretch: 1.15
focus: 0.5
jitter: 0.0
