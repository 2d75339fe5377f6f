defaults: [_base, _self_]

trunk: {name: timm, model: convnext_tiny.fb_in22k_ft_in1k, passthrough: true, drop_stages: 0}
head: {name: convolutional, filters: 128, depth: 3}
pretrained: true
dropout: 0.25
