idem_layer(backend
  SOURCES backend.cpp cases.cpp devices.cpp host.cpp self_check.cpp
          reference/attention.cpp reference/linear.cpp
  USES idem_formats)
add_subdirectory(cpu)
idem_test(backend SOURCES ops_test.cpp reference/reference_test.cpp LINKS idem_backend)

add_subdirectory(cuda)
idem_test(cuda_emulated SOURCES ops_test.cpp LINKS idem_cuda_emulator)
