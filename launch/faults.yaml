# Kills one actor of each kind in turn. The result equals that of `fedvec run launch/faults.yaml faults=[]`.
districts: 2
rounds: 20
privacy:
  noise_seed: 1
faults:
  - {round: 2, actor: vehicle}
  - {round: 4, actor: rsu}
  - {round: 6, actor: uav}
  - {round: 8, actor: ugv}
  - {round: 10, actor: district}
  - {round: 12, actor: coordinator}
