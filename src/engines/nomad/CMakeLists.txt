shim_part(nomad shim_core)
