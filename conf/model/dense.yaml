trunk: {name: timm, model: convnext_tiny.fb_in22k_ft_in1k, drop_stages: 0}
head: {name: dense, filters: 128, depth: 3}
dense: true
dropout: 0.0
batch_norm: true
calm_start: true
pretrained: true
freeze: false
freeze_depthwise: false
trunk_rate: 0.1
cached_views: 0
