shim_part(verify shim_cli)
