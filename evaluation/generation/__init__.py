"""The experiments of the SSGW paper."""
