shim_part(core shim_async)
file(GLOB sources CONFIGURE_DEPENDS */*.cc)
target_sources(shim_core PRIVATE ${sources})
