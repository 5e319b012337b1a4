shim_part(trace shim_core shim_os)
