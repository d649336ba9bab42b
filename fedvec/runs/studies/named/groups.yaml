# Hierarchical group formation beside its four baselines and the rules. A fifth of the UGVs attack on and off.
scenario: groups
seeds: 5
keys:
  rounds: 8
  evaluation.seeds: 2
methods:
  hierarchical: {methods.matching: hierarchical}
  trustgnn: {methods.matching: trustgnn}
  gdtrust: {methods.matching: gdtrust}
  sarsa: {methods.matching: sarsa}
  fairpg: {methods.matching: fairpg}
  running-average: {methods.matching: running-average}
  greedy: {methods.matching: most-trusted}
  random: {methods.matching: random}
reference: hierarchical
metrics: [fair_utility, utility, attack_resistance, honest_shut_out, graph_returned_rate, graph_done_rate, hopeless_share]
sweeps:
  on-off:
    key: attack.share
    values: [0.5]
  blackhole:
    key: attack
    values: [{kind: blackhole, share: 0.5}]
    methods: [hierarchical, trustgnn, gdtrust, fairpg]
  eavesdroppers:
    key: groups.eavesdropper_share
    values: [0.05, 0.2]
    methods: [hierarchical, gdtrust]
    metrics: [fair_utility, secrecy_bps]
  noise:
    key: privacy.epsilon
    values: [4, .inf]
    methods: [hierarchical]
