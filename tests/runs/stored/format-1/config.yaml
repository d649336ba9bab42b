seed: 0
rounds: 2
districts: 1
sites: null
fleet: {vehicles: 6, rsus: 2, uavs: 1, ugvs: 2, idle_share: 0.0, scale: 1.0}
time: {slot_s: 0.1, trip_slots: 4, round_trips: 2}
mobility:
  map: grid
  area_m2: 100000.0
  block_m: 250.0
  highway_m: 3000.0
  speed_mps: null
  trace: null
  coordinates: auto
  columns: []
  start_s: 0.0
  end_s: null
  share: 1.0
  held_out_share: 0.25
tasks:
  kind: compute
  rate_hz: 5.0
  size_bits: [245760.0, 573440.0]
  size_law: uniform
  cycles_per_bit: [300.0, 737.5]
  deadline_s: [0.1, 1.0]
  priority: [1.0, 1.0]
  dependent: false
  places: [rsu, uav, cloud, peer]
  mix: null
radio: {model: null, path_loss: null, access: shared, carrier_hz: 5900000000.0, bandwidth_hz: 40000000.0, uav_bandwidth_hz: 20000000.0,
  v2v_bandwidth_hz: 10000000.0, channels: 3, power_w: 0.2, antenna_gain_db: 6.0, noise_figure_db: 9.0, range_m: 300.0,
  v2v_range_m: 200.0, rsu_height_m: 5.0, fading: true, reference_gain: 0.001, exponent: 3.0}
compute:
  vehicle_hz: [400000000.0, 1500000000.0]
  capacitance: 1.0e-27
  rsu_cores: 8
  rsu_hz: 4000000000.0
  uav_cores: 2
  uav_hz: 4000000000.0
  ugv_vms: [2, 8]
  ugv_hz: [2000000000.0, 4000000000.0]
  idle_cores: [1, 1]
  idle_hz: [900000000.0, 1750000000.0]
  cloud_cores: 16
  cloud_hz: 4000000000.0
  price_per_ghz: 0.0
  backhaul_bps: 50000000.0
  backhaul_s: 0.1
  handover_s: 0.02
cost: {delay_weight: 0.59, energy_weight: 0.39, money_weight: 0.02, slack_weight: 0.0, privacy_weight: 0.0, penalty: 1.0}
tolls: {radio_per_s: 0.6, queue_per_s: 4.5}
pseudonyms: {decay_per_s: 0.1, silence_s: 0.1, enough_bits: 3.0}
attack: {kind: mixed, share: 0.2, slowdown: 3.0, on_off_slots: 20, poison: sign-flip, strength: 5.0}
trust:
  model: counts
  memory_s: 5.0
  experts: 3
  knowledge: [0.5, 0.9]
routing: {most_hops: 16, hop_s: 0.002, mmwave_range_m: 30.0, mmwave_bps: 1000000000.0, rate: 0.5, discount: 0.5}
market:
  rule: vcg
  reserve_price: 3.0
  payload_bits: 2000000.0
  bandwidth_hz: 40000000.0
  alpha_h: 50000000000.0
  gamma: 3.0
  delay_price: 5.0
  nearness_m: 1.0
  period_slots: 4
  demand: null
  unit_cost: [1.0, 1.8]
  reach_m: 500.0
  min_trust: 0.8
groups:
  size_bits: [200000.0, 1000000.0]
  cycles_per_bit: [500.0, 800.0]
  deadline_s: [0.6, 0.9]
  exchange_s: [0.1, 0.3]
  bandwidth_hz: 7000000.0
  power_w: 0.15
  noise_w: 1.0e-13
  range_m: 500.0
  contact_probability: 0.9
  vm_price: 2.0
  view: 6
  choices: 4
  uav_height_m: 100.0
  uav_speed_mps: 15.0
  uav_leash_m: 250.0
  ugv_speed_mps: 5.0
  ugv_patrol_m: 50.0
  crowd_price_per_m: 0.001
  goals: false
  energy_goal_j: [0.007, 0.014]
  fairness: 1.0
  eavesdropper_share: 0.1
  jamming_w: 0.125
  channel_error: 0.1
  false_alarm: 0.001
  missed_detection: 0.5
methods:
  offloading: ppo
  routing: geographic
  procurement: ppo
  matching: ppo
  supply: ppo
  allocate: []
  reward: null
learning:
  vehicle: {optimizer: sgd, rate: 20.0, final_rate_share: 0.1, epochs: 1, minibatches: 1, discount: 0.0, gae_lambda: 0.9,
    advantage_scale: 16.0, ratio_clip: 0.2, value_weight: 0.16, entropy_weight: 0.11}
  rsu: {optimizer: sgd, rate: 0.3, final_rate_share: 0.1, epochs: 1, minibatches: 1, discount: 0.0, gae_lambda: 0.9,
    advantage_scale: 3.0, ratio_clip: 0.2, value_weight: 0.1, entropy_weight: 0.0}
  uav: {optimizer: sgd, rate: 1.0, final_rate_share: 0.1, epochs: 1, minibatches: 1, discount: 0.0, gae_lambda: 0.9,
    advantage_scale: null, ratio_clip: 0.2, value_weight: 0.5, entropy_weight: 0.0}
  ugv: {optimizer: sgd, rate: 0.3, final_rate_share: 0.1, epochs: 1, minibatches: 1, discount: 0.0, gae_lambda: 0.9,
    advantage_scale: 0.5, ratio_clip: 0.2, value_weight: 0.02, entropy_weight: 0.0}
  network: {optimizer: adam, rate: 0.05, final_rate_share: 0.1, epochs: 1, minibatches: 1, discount: 0.0, gae_lambda: 0.9,
    advantage_scale: null, ratio_clip: 0.2, value_weight: 0.5, entropy_weight: 0.01}
  replay: {optimizer: adam, rate: 0.02, final_rate_share: 0.1, steps: 8, sample_rate: 0.25, rounds: 2, discount: 0.5,
    target_rate: 0.01, exploration: 0.2}
  task: {optimizer: sgd, rate: 0.5, final_rate_share: 0.1, steps: 4, sample_rate: 0.25}
  hidden: 12
task: {model: null, data: null, partition: iid, concentration: 0.5}
privacy: {epsilon: 4.0, delta: null, unit: trip, clip_norm: 1.0, update_clip: 0.25, noise_multiplier: null, noise_seed: null,
  secure_aggregation: false, fewest_survivors: 5, local_mechanism: da-ldp, point_epsilon: null, point_radius_m: 1.0,
  position_epsilon: null, position_radius_m: 10.0}
federation:
  strategy: fedadam
  topology: edge
  server_rate: 0.1
  proximal_weight: 0.01
  trim_share: 0.2
  selection: null
  share: 0.5
  mode: sync
  deadline_s: 0.8
  buffer: 10
  radio: true
  update_bits: null
  train_cycles: null
  loss_share: 0.0
  quantise_bits: null
  top_share: 1.0
  personal: []
evaluation: {seeds: 2, slots: 4, tuning_sweeps: 0}
export: {tasks: false, clients: false}
runtime: {backend: inline, agents_per_actor: null, chunk: 50, threads: 1, device: cpu, nodes: 1, wait_s: 600.0,
  timeout_s: 120.0, retries: 5}
faults: []
