shim_part(loop shim_async lib::uv)
