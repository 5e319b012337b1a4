shim_part(cli shim_admin shim_docker shim_nomad_api)
