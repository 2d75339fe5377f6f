defaults:
  - command
  - trainer: default
  - model: fast_yolo  # only its trunk is used
  - optimizer: sgd
  - schedule: cosine
  - augment: paper
  - logger: wandb
  - _self_

module:
  _target_: yolo_lightning.training.classifier.ClassifierModule
callbacks: {}

data:
  _target_: yolo_lightning.data.class_folders.ClassFolders
  root: ???
  image_size: 224
  batch_size: 64
  val_fraction: 0.1
  split_seed: 0
  workers: null

trainer:
  max_epochs: 90

seed: 0
resume: null
init_from: null
teacher: null  # a timm model whose features are learnt, in place of classes
allow_scratch: true
trust_code: false

hydra:
  sweep:
    subdir: ${job_name:}
