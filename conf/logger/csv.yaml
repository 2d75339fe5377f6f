defaults: [wandb, _self_]

mode: disabled
