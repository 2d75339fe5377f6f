defaults: [command, _self_]

checkpoint: ???
source: ???
min_score: auto  # the model's own
nms_iou: auto
classes: null  # all
draw: true
labels: null  # yolo, coco or voc
explain: false
live: false
show: null
timeout: 10  # seconds that a stream may be silent
device: null
precision: null
image_size: null  # the model's own
tiles: auto
trust_code: false
