shim_part(tar shim_base shim_os lib::archive)
