defaults: [command, _self_, augment: paper, data: shapes]
