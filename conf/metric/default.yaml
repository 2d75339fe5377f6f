_target_: yolo_lightning.metrics.scoring.Scoring
protocol: voc07
iou: 0.5
min_score: 0.001
nms_iou: 0.5  # null switches NMS off
