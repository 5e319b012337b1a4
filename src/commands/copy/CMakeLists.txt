shim_part(copy shim_copy_proto shim_docker)
