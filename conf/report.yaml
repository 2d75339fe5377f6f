defaults: [command, _self_]

runs: ???
