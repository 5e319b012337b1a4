shim_part(sample shim_core shim_os shim_rpc shim_csi_proto)
