shim_part(flow shim_base)
