_target_: yolo_lightning.losses.paper.PaperLoss
lambda_coord: 5.0
lambda_noobj: 0.5
