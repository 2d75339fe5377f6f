defaults: [command, _self_]

checkpoint: ???
source: ???
min_score: auto  # the model's own
nms_iou: auto
draw: true
live: false
show: null
device: null
precision: null
image_size: null  # the model's own
trust_code: false
