"""What the commands do: run, resume, evaluate, report and bench, and the run folder they share."""
