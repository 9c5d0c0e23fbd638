find_path(HTTPLIB_INCLUDE_DIR httplib.h REQUIRED)
pkg_check_modules(prometheus REQUIRED IMPORTED_TARGET prometheus-cpp-core)
find_program(NPM npm REQUIRED)

# The packages go into the build folder, without those that only the linters need.
set(web ${CMAKE_CURRENT_SOURCE_DIR}/web)
set(modules ${CMAKE_CURRENT_BINARY_DIR}/node_modules)
add_custom_command(
  OUTPUT ${modules}/.package-lock.json
  COMMAND ${CMAKE_COMMAND} -E copy ${web}/package.json ${web}/package-lock.json .
  COMMAND ${NPM} ci --omit=dev --ignore-scripts --no-audit --no-fund --loglevel=error
  DEPENDS ${web}/package.json ${web}/package-lock.json
  COMMENT "Installing the dashboard's packages")

set(bundle ${CMAKE_CURRENT_BINARY_DIR}/bundle)
set(assets ${bundle}/index.html ${bundle}/main.js ${bundle}/main.css)
file(GLOB_RECURSE web_sources ${web}/src/*)
# A folder changes when a file is added to it or removed.
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
  ${web}/src ${web}/src/charts ${web}/src/data ${web}/src/views)
add_custom_command(
  OUTPUT ${assets}
  COMMAND ${CMAKE_COMMAND} -E env NODE_PATH=${modules} ${modules}/.bin/esbuild
          ${web}/src/main.tsx ${web}/src/index.html --bundle --minify --target=es2023
          --format=esm
          --loader:.html=copy --loader:.woff2=dataurl --outdir=${bundle} --log-level=warning
  DEPENDS ${modules}/.package-lock.json ${web}/tsconfig.json ${web_sources}
  COMMENT "Bundling the dashboard")

add_library(lineal_dashboard STATIC answers.cc assets.cc charts.cc http_server.cc monitor.cc)
target_include_directories(lineal_dashboard SYSTEM PRIVATE ${HTTPLIB_INCLUDE_DIR})
target_link_libraries(lineal_dashboard PUBLIC lineal_storage PRIVATE OpenSSL::SSL PkgConfig::prometheus)
set_source_files_properties(assets.cc PROPERTIES
  COMPILE_DEFINITIONS LINEAL_BUNDLE="${bundle}" OBJECT_DEPENDS "${assets}")
# The library only reads headers and passes bytes on, and optimizing it triples the time to compile.
set_source_files_properties(http_server.cc PROPERTIES
  COMPILE_OPTIONS -O0 COMPILE_DEFINITIONS CPPHTTPLIB_OPENSSL_SUPPORT)
