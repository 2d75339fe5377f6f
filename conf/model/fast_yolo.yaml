defaults: [_base, _self_]

trunk: {name: darknet, layers: fast_yolo}
head: {name: connected, layers: fast_yolo}
