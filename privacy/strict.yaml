# A quarter of the default budget.
privacy:
  epsilon: 1
