shim_part(os shim_base)
