shim_part(wrap shim_admin shim_config shim_docker lib::crypto)
