defaults: [_base, _self_]

trunk: {name: timm, model: resnet18.a1_in1k, fit_grid: true}
head: {name: convolutional, filters: 256, depth: 3}
pretrained: true
dropout: 0.0
