# The vehicles train a supervised task, counting cars in LiDAR scans, while they drive. See docs/supervised.md.
#   fedvec run launch/supervised.yaml
rounds: 30
fleet:
  vehicles: 20
  rsus: 4
  uavs: 0
  ugvs: 0
mobility:
  area_m2: 250000
methods:
  offloading: greedy
  procurement: off
  matching: off
  supply: off
task:
  model: fedvec.examples.lidar:model
  data: fedvec.examples.lidar:data
  partition: iid
learning:
  task: {rate: 1.5, steps: 4, sample_rate: 0.25}
privacy:
  epsilon: 4
  unit: example
evaluation: {seeds: 5, tuning_sweeps: 0}
