import os

# Before JAX starts. `pytest` leaves this folder out unless it is named.
os.environ["JAX_PLATFORMS"] = "pliant"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"

# Its tests need another device, and so a process of their own.
collect_ignore = ["on_gpu"]
