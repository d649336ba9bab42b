# HetGNN's section 5.2: 55 vehicles, 16 edge servers and a distant cloud. Each slot is a new layout, with a task
# for every vehicle and empty queues.
rounds: 50
fleet: {vehicles: 55, rsus: 12, uavs: 4, ugvs: 0}
time: {slot_s: 2, trip_slots: 16, round_trips: 6}
mobility: {area_m2: 9.0e6, speed_mps: [11, 36]}
tasks: {rate_hz: 0.5, size_bits: [1.5e6, 2.5e6], cycles_per_bit: 500, deadline_s: [0.5, 2]}
radio: {model: highway, range_m: 1000, bandwidth_hz: 2.0e6, uav_bandwidth_hz: 2.0e6, channels: 16, fading: false}
compute:
  {vehicle_hz: [0.8e9, 1.2e9], rsu_cores: 1, rsu_hz: 10.0e9, uav_cores: 1, uav_hz: 10.0e9, cloud_hz: 50.0e9, backhaul_s: 0.5}
cost: {delay_weight: 1, energy_weight: 0, money_weight: 0}
attack: {kind: none}
tolls: {radio_per_s: 0, queue_per_s: 0}
methods: {offloading: hetgnn, routing: off, procurement: off, matching: off, supply: off}
learning:
  network: {rate: 0.02, epochs: 2, minibatches: 2}
evaluation: {slots: 64}
