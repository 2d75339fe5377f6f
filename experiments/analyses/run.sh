#!/bin/sh
# sh experiments/analyses/run.sh CHECKPOINT OTHER_DETECTIONS data.root=VOCdevkit
set -e
checkpoint=$1 other=$2
shift 2

python -m yolo_lightning.evaluate data=voc2007 "checkpoint=$checkpoint" metric.nms_iou=null \
    hydra.run.dir=runs/analyses/without_nms "$@"
# From the detections that are now on disk, so that the network runs once.
python -m yolo_lightning.evaluate data=voc2007 detections=runs/analyses/without_nms/detections/voc \
    suppress=true "rescore=$other" \
    'compare_errors={paper-YOLO:[65.5,19.0,6.75,4.0,4.75],paper-Fast-R-CNN:[71.6,8.6,4.3,1.9,13.6]}' \
    hydra.run.dir=runs/analyses/with_nms "$@"
