# Later entries win: data suggests a size, batch and run length, and an experiment overrules it.
defaults:
  - command
  - _self_
  - trainer: default
  - model: fast_yolo
  - loss: paper
  - optimizer: sgd
  - schedule: paper
  - augment: paper
  - metric: default
  - logger: wandb
  - data: shapes
  - callbacks: null
  - experiment: null
  - debug: null

module:
  _target_: yolo_lightning.YoloModule
callbacks: {}

seed: 0
resume: null
init_from: null
teacher: null  # a trained model to learn from
unlabelled: null  # a folder of images for it to label
allow_scratch: true
trust_code: false

hydra:
  sweep:
    subdir: ${job_name:}
