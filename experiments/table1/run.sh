#!/bin/sh
# sh experiments/table1/run.sh FAST_YOLO_TRUNK YOLO_TRUNK data.root=VOCdevkit trainer.devices=8
set -e
fast_yolo_trunk=$1 yolo_trunk=$2
shift 2

# As a sweep of one job each, so that running this again continues where it stopped.
row() {
    model=$1
    shift
    python -m yolo_lightning.train -m experiment=paper "model=$model" \
        "hydra.sweep.dir=runs/table1/$model" "$@"
}
row fast_yolo "init_from=$fast_yolo_trunk" "$@"
row yolo "init_from=$yolo_trunk" "$@"
row yolo_vgg16 "$@"
python -m yolo_lightning.report runs=runs/table1
