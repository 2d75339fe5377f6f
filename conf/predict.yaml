defaults: [command, _self_]

checkpoint: ???
source: ???
min_score: 0.2
nms_iou: 0.5
draw: true
live: false
show: null
device: null
precision: null
trust_code: false
