# What every command shares.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: runs/${hydra.job.name}/${run_name:}
  sweep:
    dir: runs/sweep/${run_name:}
