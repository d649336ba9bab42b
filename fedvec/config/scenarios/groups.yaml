# The group-formation paper's setting: each second, 9 UAVs place a graph of five subtasks on the VMs of 60 UGVs.
rounds: 20
fleet: {vehicles: 1, rsus: 1, uavs: 9, ugvs: 60}
time: {slot_s: 0.05, trip_slots: 160}
tasks: {rate_hz: 0}
market: {period_slots: 20}
compute: {ugv_vms: [1, 2], ugv_hz: [0.5e+9, 1.0e+9]}
groups: {goals: true, deadline_s: [0.2, 0.9], view: 24, choices: 24}
cost: {money_weight: 0}
attack: {kind: on-off, share: 0.2}
methods: {offloading: "off", routing: "off", procurement: "off", matching: hierarchical, supply: groups}
learning:
  network: {optimizer: adam, rate: 0.5, discount: 0.9}
evaluation: {seeds: 3, slots: 2000, tuning_sweeps: 1}
