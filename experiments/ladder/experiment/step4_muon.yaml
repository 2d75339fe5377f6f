# @package _global_
defaults:
  - step3_dense_head
  - override /optimizer: muon
