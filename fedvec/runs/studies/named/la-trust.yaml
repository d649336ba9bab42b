# LA-Trust against its baselines (section 7.1), and end to end with each auction (section 7.4).
scenario: la-trust
keys: {evaluation: {seeds: 2, slots: 128}}
methods:
  la-trust: {methods.offloading: la-trust}
  maddpg: {methods.offloading: maddpg}
  deadline-maddpg: {methods.offloading: deadline-maddpg}
  ccm: {methods.offloading: ccm}
  mappo: {methods.offloading: mappo}
  la-trust without noise: {methods.offloading: la-trust, privacy.epsilon: .inf}
  maddpg without noise: {methods.offloading: maddpg, privacy.epsilon: .inf}
  deadline-maddpg without noise: {methods.offloading: deadline-maddpg, privacy.epsilon: .inf}
  ccm without noise: {methods.offloading: ccm, privacy.epsilon: .inf}
  mappo without noise: {methods.offloading: mappo, privacy.epsilon: .inf}
  greedy: {methods.offloading: greedy}
  local: {methods.offloading: local}
  random: {methods.offloading: random}
metrics: [cost, mean_delay_s, miss_rate, energy_j, honest_share]
sweeps:
  size:
    key: tasks.size_bits
    values: [245760, 409600, 573440]
    methods: [la-trust, maddpg, deadline-maddpg, ccm, greedy, local]
    metrics: [mean_delay_s, miss_rate]
