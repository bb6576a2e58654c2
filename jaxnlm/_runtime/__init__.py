"""Sizes, compiling, precision, threads, memory and the cluster: all that is not mathematics."""
