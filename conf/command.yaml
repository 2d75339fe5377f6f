# What every command shares.
defaults:
  - _self_
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

hydra:
  output_subdir: null
  run:
    dir: runs/${hydra.job.config_name}/${run_name:}
  sweep:
    dir: runs/sweep/${run_name:}
  help:
    template: |
      Usage: python -m yolo_lightning.${hydra.job.config_name} [group=choice ...] [key=value ...]

      == Groups ==
      $APP_CONFIG_GROUPS
      == Settings ==
      $CONFIG
      hydra.run.dir=FOLDER chooses the run folder.
