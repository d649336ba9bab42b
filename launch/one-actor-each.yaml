# A small fleet in which every agent is a Ray actor of its own.
fleet:
  vehicles: 6
  rsus: 2
  uavs: 1
  ugvs: 2
mobility:
  area_m2: 250000
rounds: 10
runtime:
  agents_per_actor: 1
