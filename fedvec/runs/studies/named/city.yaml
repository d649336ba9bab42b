# The default run, five times. For a trace: fedvec compare city mobility.trace=my.fcd.xml.gz
methods:
  trained: {}
  greedy: {methods: {offloading: greedy, procurement: greedy, matching: greedy, supply: greedy}}
metrics: [cost, mean_delay_s, miss_rate, vehicle_objective, rsu_objective, uav_objective, ugv_objective]
