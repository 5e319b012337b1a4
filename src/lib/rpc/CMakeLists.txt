shim_part(rpc shim_base lib::grpc)
