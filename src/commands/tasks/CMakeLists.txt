shim_part(tasks shim_nomad_api shim_swarm_api)
