# Counting cars in LiDAR scans whose points were noised on the vehicle, by three mechanisms at one true ε.
# DP-SGD is off, so that the points' noise is the only noise. See docs/supervised.md.
#   fedvec compare privacy/da-ldp.yaml
scenario: ../launch/supervised.yaml
seeds: 5
keys:
  rounds: 15
  fleet.vehicles: 10
  evaluation: {seeds: 2, slots: 32}
  learning.task.rate: 0.5
  privacy: {epsilon: .inf, point_epsilon: 5, point_radius_m: 1}
methods:
  da-ldp: {privacy.local_mechanism: da-ldp}
  gaussian: {privacy.local_mechanism: gaussian}
  laplace: {privacy.local_mechanism: laplace}
reference: gaussian
metrics: [test_accuracy]
