shim_part(cli shim_admin shim_docker shim_nomad_api shim_swarm_api shim_wrap)
