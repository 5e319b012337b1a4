shim_part(rpc shim_os lib::grpc)
