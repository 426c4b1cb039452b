import os

# Before JAX starts. `pytest` leaves this folder out unless it is named.
os.environ["JAX_PLATFORMS"] = "pliant"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"
