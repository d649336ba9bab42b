# The default run, with the keys that are changed most often. docs/model.md lists them all.
#   fedvec run launch/city.yaml
seed: 0
rounds: 100
fleet:
  vehicles: 200
  rsus: 8
  uavs: 4
  ugvs: 12
privacy:
  epsilon: 4
