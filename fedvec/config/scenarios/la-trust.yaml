# LA-Trust's section 7.1: 16 edge nodes, of which a third are trustworthy, and tasks of dependent parts.
rounds: 20
fleet: {vehicles: 128, rsus: 16, uavs: 0, ugvs: 0}
time: {trip_slots: 8, round_trips: 8}
mobility: {area_m2: 160000, block_m: 50}
tasks: {dependent: true, places: [rsu]}
radio: {range_m: 150, rsu_height_m: 3, channels: 10}
attack: {share: 0.6667}
trust: {model: bayes}
market: {min_trust: 0}
tolls: {radio_per_s: 0, queue_per_s: 0}
methods: {offloading: la-trust, routing: off, procurement: off, matching: off, supply: off}
