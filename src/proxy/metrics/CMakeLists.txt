shim_part(metrics shim_core shim_loop shim_trace)
