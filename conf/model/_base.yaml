_target_: yolo_lightning.training.recipe.ModelSettings
grid_size: 7
boxes_per_cell: 2
dropout: 0.5
batch_norm: true
calm_start: true
pretrained: false
freeze: false
