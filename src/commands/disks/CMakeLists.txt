shim_part(disks shim_inspect)
