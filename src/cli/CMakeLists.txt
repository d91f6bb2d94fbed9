find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)

idem_layer(cli
  SOURCES client.cpp http_transport.cpp in_process_transport.cpp models.cpp progress_display.cpp
          run.cpp serve.cpp
  USES idem_server
  LINKS CURL::libcurl)

add_executable(idem main.cpp)
target_link_libraries(idem PRIVATE idem_cli CLI11::CLI11)
set_target_properties(idem PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
