# What each ε costs, for a trip and for a whole vehicle. All have the default run's rates, and no tuning of their own.
keys:
  rounds: 40
  methods: {procurement: greedy, matching: greedy, supply: greedy}
  evaluation: {seeds: 4}
methods:
  no noise: {privacy.epsilon: .inf}
  ε = 4 a trip: {}
  ε = 1 a trip: {privacy.epsilon: 1}
  ε = 4 a vehicle: {privacy.unit: vehicle}
  greedy: {methods.offloading: greedy}
metrics: [cost, epsilon]
