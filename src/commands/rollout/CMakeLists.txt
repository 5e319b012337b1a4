shim_part(rollout shim_process shim_swarm_api shim_wrap)
