# @package _global_
defaults:
  - step06_neighbours
  - _self_

model: {boxes_per_cell: 1}
