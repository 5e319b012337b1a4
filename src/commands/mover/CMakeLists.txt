shim_part(mover shim_orders_proto shim_copy shim_csi shim_disks shim_tasks)
