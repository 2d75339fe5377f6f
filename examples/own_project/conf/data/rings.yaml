_target_: rings.data.Rings
count: 400
image_size: 64
batch_size: 16
val_fraction: 0.1
