shim_part(verify shim_cli shim_csi)
