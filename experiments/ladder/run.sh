#!/bin/sh
# sh experiments/ladder/run.sh data.root=BCCD
set -e
python -m yolo_lightning.train -m --config-dir "$(dirname "$0")" 'experiment=glob(step*)' \
    seed=0,1 data=custom logger=csv \
    +trainer.max_time=00:00:02:00 trainer.max_epochs=1000 trainer.check_val_every_n_epoch=1000 \
    hydra/launcher=parallel hydra.sweep.dir=runs/ladder "$@"
python -m yolo_lightning.report runs=runs/ladder
