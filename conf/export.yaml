defaults: [command, metric: default, data: shapes, _self_]

metric:
  nms_iou: auto  # the model's own

checkpoint: ???
format: onnx
precision: fp32
calibration_images: 300
image_size: null  # the model's own
trust_code: false
