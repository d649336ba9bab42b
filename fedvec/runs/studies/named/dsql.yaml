# DSQL beside the routing rules, when a fifth of the vehicles drop what they should forward.
scenario: dsql
seeds: 5
keys:
  privacy.noise_seed: 0
  evaluation: {seeds: 2, slots: 200}
methods:
  dsql: {methods.routing: dsql}
  dsql-no-noise: {methods.routing: dsql, privacy.epsilon: .inf}
  greedy: {methods.routing: geographic}
  random: {methods.routing: random}
  fewest-hops: {methods.routing: fewest-hops}
  dijkstra: {methods.routing: dijkstra}
  local: {methods.routing: "off"}  # each vehicle carries its own packets
metrics: [delivery_ratio, relay_delay_s, relay_energy_j, throughput_bps, next_hop_accuracy]
sweeps:
  density:
    key: fleet.vehicles
    values: [150, 300, 600]
    methods: [dsql, greedy, random, dijkstra]
  speed:
    key: mobility.speed_mps
    values: [[12, 12], [35, 35]]
    methods: [dsql, greedy, random, dijkstra]
  droppers:
    key: attack.share
    values: [0, 0.2, 0.4]
    methods: [dsql, greedy]
