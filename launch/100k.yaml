# 100,000 vehicles on 500 km². It fits one machine with 12 GB; on a cluster, raise `districts` to its cores.
fleet:
  scale: 500
districts: 2
rounds: 30
evaluation:
  seeds: 3
  slots: 128
