_target_: yolo_lightning.losses.aligned.AlignedLoss
lambda_coord: 4.0
lambda_edge: 0.7
lambda_noobj: 1.0
cells: 10
