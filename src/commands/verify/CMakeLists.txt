shim_part(verify shim_disks shim_tasks)
