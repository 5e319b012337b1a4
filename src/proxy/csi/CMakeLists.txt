shim_part(csi shim_config shim_core shim_csi_proto shim_rpc lib::crypto)
