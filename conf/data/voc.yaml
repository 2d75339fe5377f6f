_target_: yolo_lightning.data.devkit.Devkit
root: data/VOCdevkit
years: [2007, 2012]
download: false
image_size: 448
batch_size: 64
val_fraction: 0.05
split_seed: 0
workers: null
