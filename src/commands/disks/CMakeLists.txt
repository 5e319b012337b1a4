shim_part(disks shim_csi shim_inspect)
