"""Learns all the parameters of a kernel by maximising the marginal likelihood."""
