include(GNUInstallDirs)

install(TARGETS memlog)
install(DIRECTORY man/ DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(DIRECTORY proto/ DESTINATION ${CMAKE_INSTALL_DATADIR}/memlog/proto FILES_MATCHING PATTERN *.proto)
install(FILES cli/completions/memlog.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME memlog)
# Debian's zsh looks in vendor-completions under /usr, and in site-functions under /usr/local.
install(CODE "
  set(directory site-functions)
  if(CMAKE_INSTALL_PREFIX MATCHES \"/usr/?$\")
    set(directory vendor-completions)
  endif()
  file(INSTALL \"${PROJECT_SOURCE_DIR}/cli/completions/_memlog\"
       DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/zsh/\${directory}\")")
install(FILES README.md CHANGELOG.md DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DOCDIR})

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The memlog maintainers")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_SUGGESTS jq)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION "Records a TensorFlow or JAX job, or reads the log that it left, and says where the memory went.")
include(CPack)
