defaults: [voc, _self_]

years: [2007]
val_fraction: 0.1
