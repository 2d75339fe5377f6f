_target_: yolo_lightning.training.schedules.Cosine
warmup: 0.05
warmup_from: 0.1
final: 0.01
