shim_part(verify shim_csi shim_disks)
