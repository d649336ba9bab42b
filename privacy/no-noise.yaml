# Clipping without noise: what training reaches with no guarantee.
privacy:
  epsilon: .inf
