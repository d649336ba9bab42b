# Only the vehicles learn. The other agents follow rules, with tuned constants.
methods:
  offloading: ppo
  procurement: backlog
  matching: most-trusted
  supply: truthful
