# The same noise, and so the same numbers, every time. Anyone with this file can remove that noise again,
# so such a run studies privacy and protects nothing.
privacy:
  noise_seed: 1
