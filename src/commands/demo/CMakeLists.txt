shim_part(demo shim_inspect shim_process shim_sample)
