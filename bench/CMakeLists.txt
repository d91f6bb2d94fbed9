if(NOT IDEM_TESTS)
  return()
endif()
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

add_executable(idem-synth synth.cpp)
target_link_libraries(idem-synth PRIVATE idem_synthetic)

find_package(CLI11 REQUIRED)
add_executable(idem-bench bench.cpp workload.cpp)
target_link_libraries(idem-bench PRIVATE idem_engine idem_synthetic CLI11::CLI11)
