defaults: [_base, _self_]

trunk: {name: timm, model: vgg16.tv_in1k}
head: {name: connected, layers: yolo}
pretrained: true
