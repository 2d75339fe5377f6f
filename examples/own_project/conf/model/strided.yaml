defaults: [_base, _self_]

trunk: {name: rings.trunk.build, width: 16}
head: {name: convolutional, filters: 32, depth: 1}
dropout: 0.0
grid_size: 4
