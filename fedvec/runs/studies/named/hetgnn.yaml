# HetGNN against its baselines and an assignment solver (section 5.3), trained once on 55 vehicles and 16 servers.
scenario: hetgnn
keys: {rounds: 20, evaluation: {seeds: 2, slots: 24, tuning_sweeps: 1}}
methods:
  hetgnn: {methods.offloading: hetgnn}
  hetgnn-no-attention: {methods.offloading: hetgnn-no-attention}
  dnn: {methods.offloading: dnn}
  dqn: {methods.offloading: dqn}
  ddpg: {methods.offloading: ddpg}
  hetgnn without noise: {methods.offloading: hetgnn, privacy.epsilon: .inf}
  hetgnn-no-attention without noise: {methods.offloading: hetgnn-no-attention, privacy.epsilon: .inf}
  dnn without noise: {methods.offloading: dnn, privacy.epsilon: .inf}
  dqn without noise: {methods.offloading: dqn, privacy.epsilon: .inf}
  ddpg without noise: {methods.offloading: ddpg, privacy.epsilon: .inf}
  hetgnn after 50 rounds: {rounds: 50}
  solver: {methods.offloading: solver}
  genetic: {methods.offloading: genetic}
  greedy: {methods.offloading: greedy}
  local: {methods.offloading: local}
  random: {methods.offloading: random}
reference: solver
metrics: [cost, mean_delay_s, miss_rate]
sweeps:
  vehicles: {key: fleet.vehicles, values: [25, 65], methods: &rows [solver, hetgnn, dnn, dqn, ddpg, genetic, greedy, local]}
  rsus: {key: fleet.rsus, values: [10, 18], methods: *rows}
  size: {key: tasks.size_bits, values: [1.0e6, 3.0e6], methods: *rows}
  server-speed: {key: compute.rsu_hz, values: [5.0e9, 15.0e9], methods: *rows}
  scale: {key: fleet.scale, values: [1, 4], methods: [solver, hetgnn, hetgnn after 50 rounds, hetgnn without noise, dnn, greedy, local]}
  edge-servers: {key: tasks.places, values: [cloud], methods: [solver, greedy, local]}
