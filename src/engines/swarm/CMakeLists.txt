shim_part(swarm shim_config shim_core)
