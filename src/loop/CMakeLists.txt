shim_part(loop shim_flow lib::uv)
