defaults: [_base, _self_]

trunk: {name: timm, model: resnet18.a1_in1k}
head: {name: connected, layers: yolo}
pretrained: true
