shim_part(sample shim_csi shim_os shim_rpc)
