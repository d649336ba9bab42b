"""`fedvec compare`: methods × settings × seeds, from a short YAML file to tables and plots."""
