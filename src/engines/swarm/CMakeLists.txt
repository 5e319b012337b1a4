shim_part(swarm shim_core)
