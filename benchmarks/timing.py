"""Timing that suits a shared machine: the rivals take turns, and each one's median counts."""

import statistics
import time

import jax


def seconds_of(call, repeats=1):
    start = time.perf_counter()
    for _ in range(repeats):
        jax.block_until_ready(call())
    return (time.perf_counter() - start) / repeats


def race(calls, rounds=9, seconds_a_turn=0.05):
    """Gives the seconds of each warm call in a dictionary."""
    for call in calls.values():
        seconds_of(call)
    repeats = {name: 1 + int(seconds_a_turn / seconds_of(call)) for name, call in calls.items()}
    times = {name: [] for name in calls}
    for _ in range(rounds):
        for name, call in calls.items():
            times[name].append(seconds_of(call, repeats[name]))
    return {name: statistics.median(turns) for name, turns in times.items()}
