# COPP-DDPG's section 6.1: 20 vehicles with tasks and 10 idle ones on a road with 4 RSUs, in slots of a second.
rounds: 16
fleet: {vehicles: 30, idle_share: 0.3334, rsus: 4, uavs: 0, ugvs: 0}
time: {slot_s: 1, trip_slots: 8, round_trips: 32}
mobility: {map: highway, highway_m: 1600, speed_mps: [15, 30]}
tasks:
  {rate_hz: 0.45, size_bits: [2.0e6, 4.8e6], cycles_per_bit: 480, deadline_s: 4, priority: [0.9, 1.5], places: [rsu, peer]}
radio: {access: contention, bandwidth_hz: 10.0e6}
compute: {vehicle_hz: 0.5e9, rsu_cores: 4, rsu_hz: 1.0e9, price_per_ghz: 0.58}
cost: {delay_weight: 0, energy_weight: 0, slack_weight: 0.8, money_weight: 0.1, privacy_weight: 0.1, penalty: 8}
attack: {kind: none}
tolls: {radio_per_s: 0, queue_per_s: 0}
methods: {offloading: copp-ddpg, routing: off, procurement: off, matching: off, supply: off}
learning:
  replay: {steps: 16}
