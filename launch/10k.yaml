# 10,000 vehicles on 50 km². A district keeps about one core busy; a cluster needs one or more for each node.
fleet:
  scale: 50
districts: 2
rounds: 50
evaluation:
  seeds: 5
