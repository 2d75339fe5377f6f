_target_: torch.optim.AdamW
_partial_: true
lr: 3.0e-4
weight_decay: 0.05
