# DSQL's setting: 2 kB packets cross several hops to one of two RSUs, and a fifth of the vehicles drop them.
rounds: 0  # DSQL learns as it routes
fleet: {vehicles: 300, rsus: 2, uavs: 0, ugvs: 0}
mobility: {map: grid, area_m2: 2.25e+6, speed_mps: [12, 35]}
tasks:
  kind: data
  size_bits: [16384, 16384]
  priority: [1, 3]
  places: [rsu]
attack: {kind: relay, share: 0.2}
methods: {offloading: edge, routing: dsql, procurement: "off", matching: "off", supply: "off"}
evaluation: {seeds: 5, slots: 900, tuning_sweeps: 0}
