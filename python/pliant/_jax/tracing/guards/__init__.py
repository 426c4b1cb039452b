"""What a trace assumes about its sizes, and how it comes to assume it.

assumptions     the records: guards, pins, and hints for a retry
session         the state of one trace
bounds          the range of a size, and guards against overflow
caught_errors   pins a size if an error about it was caught
identity_tests  finds `is False` on a comparison that depends on data
comparisons     answers `==` and `<`, differently for the user and for JAX
"""
