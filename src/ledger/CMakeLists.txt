shim_part(ledger shim_core shim_loop shim_os lib::sqlite)
