_target_: yolo_lightning.training.schedules.Linear
warmup: 0.05
warmup_from: 0.05
hold: 0.3
final: 0.02
