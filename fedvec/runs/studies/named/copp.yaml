# COPP-DDPG against its baselines (section 6.3). The paper calls `edge` OT-RSU, `peer` OT-VEC and `local` LE-VP.
scenario: copp
keys: {evaluation: {seeds: 2, slots: 128}}
methods:
  copp-ddpg: {methods.offloading: copp-ddpg}
  bop-ddpg: {methods.offloading: bop-ddpg}
  copp-ddpg without noise: {methods.offloading: copp-ddpg, privacy.epsilon: .inf}
  bop-ddpg without noise: {methods.offloading: bop-ddpg, privacy.epsilon: .inf}
  edge: {methods.offloading: edge}
  peer: {methods.offloading: peer}
  greedy: {methods.offloading: greedy}
  local: {methods.offloading: local}
  random: {methods.offloading: random}
metrics: [cost, mean_delay_s, miss_rate, privacy_bits, low_priority_miss_rate, high_priority_miss_rate]
sweeps:
  arrivals: {key: tasks.rate_hz, values: [0.25, 0.45, 0.65], methods: &rows [copp-ddpg, bop-ddpg, edge, peer, greedy, local], metrics: [cost]}
  peer-speed: {key: compute.idle_hz, values: [0.9e9, 2.1e9], methods: *rows, metrics: [cost]}
  v2v-band: {key: radio.v2v_bandwidth_hz, values: [2.0e6, 20.0e6], methods: *rows, metrics: [cost]}
