shim_part(process shim_os)
