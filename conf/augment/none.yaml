defaults: [paper, _self_]

jitter: 0.0
flip: 0.0
saturation: 1.0
exposure: 1.0
