# Simulated time to a target cost, for each selection rule. An update stands for a model of 250 kB that takes half
# a gigacycle to train. For the highway: fedvec compare launch/studies/selection.yaml mobility.map=highway
keys:
  rounds: 15
  time: {round_trips: 2}
  methods: {procurement: off, matching: off, supply: off}
  federation: {update_bits: 2.0e6, train_cycles: 5.0e8, deadline_s: 1.6}
  evaluation: {seeds: 2, slots: 32}
target: 0.25
methods:
  all sync: {federation: {selection: all, mode: sync}}
  random sync: {federation: {selection: random, mode: sync}}
  dwell sync: {federation: {selection: dwell, mode: sync}}
  trust sync: {federation: {selection: trust, mode: sync}}
  fedcs sync: {federation: {selection: fedcs, mode: sync}}
  power-of-choice sync: {federation: {selection: power-of-choice, mode: sync}}
  all async: {federation: {selection: all, mode: async}}
  random async: {federation: {selection: random, mode: async}}
  dwell async: {federation: {selection: dwell, mode: async}}
  trust async: {federation: {selection: trust, mode: async}}
  fedcs async: {federation: {selection: fedcs, mode: async}}
  power-of-choice async: {federation: {selection: power-of-choice, mode: async}}
metrics: [cost, lost_updates]
