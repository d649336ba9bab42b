# The city's fleet on three kilometres of two-way highway.
mobility:
  map: highway
