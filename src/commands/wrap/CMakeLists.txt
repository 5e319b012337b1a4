shim_part(wrap shim_admin shim_config shim_docker shim_swarm_api lib::crypto)
