defaults: [command, metric: default, data: shapes, _self_]

metric:
  nms_iou: auto  # the model's own

checkpoint: null
detections: null
split: auto
classes: null
similar: null
suppress: false
compare_errors: null
rescore: null
rescore_weight: 1.0
worst_images: 12
suspect_labels: 12  # pictures; suspect_labels.csv lists them all
device: null
precision: null
image_size: null  # the model's own
tiles: auto
trust_code: false
