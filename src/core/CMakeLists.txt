shim_part(core shim_flow)
