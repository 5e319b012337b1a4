shim_part(wrap shim_config shim_docker)
