# 1,000 vehicles, 40 RSUs, 20 UAVs and 60 UGVs on 5 km².
fleet:
  scale: 5
