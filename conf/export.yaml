defaults: [command, _self_, metric: default, data: shapes]

checkpoint: ???
format: onnx
precision: fp32
calibration_images: 300
trust_code: false
