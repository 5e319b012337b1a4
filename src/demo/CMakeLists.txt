shim_part(demo shim_cli shim_process shim_sample)
