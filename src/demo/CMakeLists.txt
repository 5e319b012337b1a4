shim_part(demo shim_console shim_process shim_sample)
