# A square kilometre of streets with 200 vehicles, 8 RSUs, 4 UAVs and 12 UGVs: every key at its default.
mobility:
  map: grid
