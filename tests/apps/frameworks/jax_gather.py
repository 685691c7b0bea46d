"""Gathers the ranks' numbers with JAX, which is told nothing about the job."""

import jax
from jax.experimental import multihost_utils

jax.distributed.initialize()
gathered = multihost_utils.process_allgather(jax.process_index()).tolist()
print(f"result: rank {jax.process_index()}: gathered", *gathered)
