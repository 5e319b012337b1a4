shim_part(serve shim_csi shim_ledger shim_process shim_swarm_api shim_trace)
