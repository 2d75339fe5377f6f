defaults: [_base, _self_]

trunk: {name: darknet, layers: yolo}
head: {name: connected, layers: yolo}
