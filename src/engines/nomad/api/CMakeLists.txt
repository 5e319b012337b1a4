shim_part(nomad_api shim_config shim_http shim_loop shim_nomad)
