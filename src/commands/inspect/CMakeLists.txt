shim_part(inspect shim_reach shim_tasks)
