#!/bin/sh
# sh experiments/lambdas/run.sh data.root=BCCD
set -e
python -m yolo_lightning.train -m loss.lambda_coord=1,5,25 loss.lambda_noobj=0.1,0.5,1 seed=0,1,2 \
    model=convolutional model.trunk.model=resnet18.a1_in1k model.trunk.drop_stages=1 \
    model.grid_size=14 model.freeze=true model.cached_views=4 \
    data=custom data.image_size=224 data.batch_size=8 logger=csv \
    trainer.max_epochs=24 trainer.check_val_every_n_epoch=24 \
    hydra/launcher=parallel hydra.sweep.dir=runs/lambdas "$@"
python -m yolo_lightning.report runs=runs/lambdas
