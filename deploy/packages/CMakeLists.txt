# What `cmake --install` and the wheel hold. worker/trainer adds the component `library`.
set(programs lineal lineal-guard)
if(SKBUILD)
  # A wheel's scripts go to PREFIX/bin and its data to PREFIX, so the program is on the PATH
  # itself, with no Python in front of it, and finds its libraries in PREFIX/lib/lineal.
  set(bin ${SKBUILD_SCRIPTS_DIR})
  set(python ${SKBUILD_PLATLIB_DIR})
  set(share ${SKBUILD_DATA_DIR}/share)
  set(rpath $ORIGIN/../lib/lineal)
else()
  find_package(Python3 REQUIRED)
  set(bin bin)
  set(python lib/python${Python3_VERSION_MAJOR}.${Python3_VERSION_MINOR}/site-packages)
  set(share share)
  set(rpath $ORIGIN/../lib)
endif()
if(LINEAL_TRAINER)
  list(APPEND programs lineal-trainer)
endif()

set_target_properties(${programs} PROPERTIES INSTALL_RPATH ${rpath} INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${programs} DESTINATION ${bin} COMPONENT programs)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/client/python/lineal DESTINATION ${python}
  COMPONENT python PATTERN __pycache__ EXCLUDE)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/proto/lineal DESTINATION ${share}/lineal/proto
  COMPONENT programs)
# The dashboard, which is part of the program, holds these.
foreach(package preact uplot @fontsource-variable/inter)
  install(FILES ${PROJECT_BINARY_DIR}/scheduler/dashboard/node_modules/${package}/LICENSE
    DESTINATION ${share}/lineal/licenses/${package} COMPONENT programs)
endforeach()
if(SKBUILD)
  configure_file(bundle.cmake.in bundle.cmake @ONLY)
  install(SCRIPT ${CMAKE_CURRENT_BINARY_DIR}/bundle.cmake COMPONENT programs)
endif()
