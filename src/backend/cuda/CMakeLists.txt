set(kernels attention.cu inputs.cu linear.cu linear_hopper.cu linear_narrow.cu linear_wide.cu
            logits.cu rows.cu weights.cu)
set(host cuda.cpp step.cpp)

if(IDEM_CUDA AND CMAKE_CUDA_COMPILER)
  target_sources(idem_backend PRIVATE ${kernels} ${host} stream.cpp)
  target_compile_definitions(idem_backend PRIVATE IDEM_HAS_CUDA)
  # The static runtime loads the driver on first use, so the program starts without one.
  target_link_libraries(idem_backend PRIVATE CUDA::cudart_static)
endif()

# The same sources compiled for the host. A test that links these objects has them in place of the
# library's own, and so finds an emulated "cuda" device, with or without nvcc. Sanitizers
# cannot follow its fibers, so it has guard pages instead.
if(IDEM_TESTS AND IDEM_CUDA_EMULATOR)
  find_package(Boost REQUIRED COMPONENTS context)
  add_library(idem_cuda_emulator OBJECT
              ${kernels} ${host} ../devices.cpp emulator/stream.cpp emulator/threads.cpp)
  set_source_files_properties(${kernels} PROPERTIES LANGUAGE CXX)
  target_compile_definitions(idem_cuda_emulator PRIVATE IDEM_HAS_CUDA)
  target_compile_options(idem_cuda_emulator PRIVATE -fno-strict-aliasing -Wno-unknown-pragmas)
  target_link_libraries(idem_cuda_emulator PUBLIC idem_backend Boost::context)
endif()
