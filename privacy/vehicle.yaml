# ε = 4 for all that a vehicle ever contributes, in a fleet of 2,000.
keys:
  rounds: 25
  fleet: {scale: 10}
  time: {round_trips: 4}
  methods: {procurement: greedy, matching: greedy, supply: greedy}
  evaluation: {seeds: 2, slots: 128}
methods:
  ε = 4 a vehicle: {privacy.unit: vehicle}
  greedy: {methods.offloading: greedy}
metrics: [cost, epsilon]
