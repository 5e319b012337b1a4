# Models of plugins, hosts and engines around the real core, for the simulation and the scenarios.
shim_part(models shim_nomad shim_swarm)
target_include_directories(shim_models PUBLIC ${PROJECT_SOURCE_DIR}/tests)
shim_precompile(common shim_models)
