# Your own methods beside a published one: fedvec compare agents/my-method.yaml
seeds: 3
keys: {rounds: 30}
methods:
  my-method: {methods.offloading: my_method.py:MyMethod}
  my-rule: {methods.offloading: my_method.py:MyRule}
  la-trust: {methods.offloading: la-trust}
  greedy: {methods.offloading: greedy}
metrics: [cost, mean_delay_s, miss_rate, epsilon]
sweeps:
  load: {key: tasks.rate_hz, values: [2, 5, 8], metrics: [cost]}
