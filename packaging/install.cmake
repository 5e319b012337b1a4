include(GNUInstallDirs)

install(TARGETS csi-shim)
install(FILES ${PROJECT_BINARY_DIR}/shim/csi-shim.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${PROJECT_BINARY_DIR}/shim/csi-shim.bash RENAME csi-shim
  DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install(FILES packaging/csi-shim@.service DESTINATION lib/systemd/system)

# As in the source tree, so that the pages' links hold.
install(FILES README.md TYPE DOC OPTIONAL)
install(DIRECTORY docs plugin-config TYPE DOC)
install(DIRECTORY packaging TYPE DOC FILES_MATCHING REGEX "/nomad/|/monitoring/|\\.yml$" PATTERN fence EXCLUDE)
install(DIRECTORY packaging/fence DESTINATION ${CMAKE_INSTALL_DOCDIR}/packaging USE_SOURCE_PERMISSIONS)
