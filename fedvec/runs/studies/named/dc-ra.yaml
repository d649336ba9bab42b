# LA-Trust's section 7.4: offloading end to end with each auction. Idle vehicles sell, and RSUs buy for their backlog.
scenario: la-trust
keys:
  fleet: {vehicles: 192, idle_share: 0.3334}
  compute: {idle_cores: [2, 8], idle_hz: [2.0e9, 4.0e9], rsu_cores: 2}
  methods: {procurement: backlog}
  evaluation: {seeds: 2, slots: 128, tuning_sweeps: 1}
methods: [la-trust, maddpg, greedy, local]
metrics: [cost, mean_delay_s, auction_cost_per_unit, auction_transfer_s]
sweeps:
  rule: {key: market.rule, values: [vcg, paper, random, crsa]}
