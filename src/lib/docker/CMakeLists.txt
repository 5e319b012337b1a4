shim_part(docker shim_http shim_tar)
