shim_part(console shim_admin shim_docker shim_nomad_api)
