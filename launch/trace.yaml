# Your own traffic. A path here is relative to this file. See docs/traces.md.
#   fedvec run launch/trace.yaml mobility.trace=my.fcd.xml.gz
mobility:
  trace: my.fcd.xml.gz
  start_s: 0
  held_out_share: 0.25 # the last quarter is for evaluation only
fleet:
  rsus: 8 # placed where the traffic is, unless `sites` names a file
