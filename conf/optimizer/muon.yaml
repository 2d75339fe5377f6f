_target_: yolo_lightning.training.muon.Muon
_partial_: true
lr: 2.0e-3
betas: [0.9, 0.99]
weight_decay: 0.05
