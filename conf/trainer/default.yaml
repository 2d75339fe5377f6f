# Arguments of Lightning's Trainer; +trainer.KEY=VALUE adds any other. null leaves one to us or to it.
max_epochs: 135
max_steps: null
accelerator: auto
devices: 1
num_nodes: 1
precision: null
gradient_clip_val: 2.0
accumulate_grad_batches: 1  # parts that data.batch_size is computed in
check_val_every_n_epoch: 1
log_every_n_steps: 10
limit_train_batches: null
limit_val_batches: null
limit_test_batches: null
deterministic: null
