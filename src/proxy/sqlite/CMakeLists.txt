shim_part(sqlite shim_core shim_loop shim_os lib::sqlite)
