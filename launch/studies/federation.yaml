# What federation gains, and what loss, liars and compression take from it. Only the vehicles learn.
keys:
  rounds: 30
  time: {round_trips: 4}
  methods: {procurement: greedy, matching: greedy, supply: greedy}
  evaluation: {seeds: 2, slots: 128, tuning_sweeps: 1}
  attack: {kind: none}
methods:
  fedavg: {}
  central: {federation.strategy: central}
  alone: {federation.strategy: none}
  30% lost: {federation.loss_share: 0.3}
  6 bits: {federation.quantise_bits: 6}
  poisoned fedavg: {attack.kind: poison}
  poisoned median: {attack.kind: poison, federation.strategy: median}
  poisoned trust: {attack.kind: poison, federation.strategy: trust}
  greedy: {methods.offloading: greedy}
reference: fedavg
metrics: [cost, update_bytes, lost_updates]
