# @package _global_
defaults:
  - step6_neighbours
  - _self_

model: {boxes_per_cell: 1}
