shim_part(core shim_async)
