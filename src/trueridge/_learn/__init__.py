"""Learns a kernel from the data. No bound rests on it: it only chooses the problem to certify."""
