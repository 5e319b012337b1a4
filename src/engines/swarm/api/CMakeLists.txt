shim_part(swarm_api shim_config shim_docker shim_loop shim_swarm)
