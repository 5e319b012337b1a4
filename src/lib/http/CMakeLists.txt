shim_part(http shim_base shim_os lib::ssl)
