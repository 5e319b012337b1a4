shim_part(async shim_base)
