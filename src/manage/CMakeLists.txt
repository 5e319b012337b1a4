shim_part(manage shim_cli)
