_target_: yolo_lightning.training.schedules.Steps
warmup: 0.017226  # Darknet's 600 steps, of the 34,830 in the paper's run
warmup_from: 0.1
stages: [75, 30, 30]
