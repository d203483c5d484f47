"""The experiments of the post-hoc paper."""
