find_package(OpenSSL REQUIRED)

idem_layer(base
  SOURCES error.cpp hardware.cpp mapped_file.cpp sha256.cpp thread_pool.cpp utf8.cpp
  USES fmt::fmt Threads::Threads
  LINKS OpenSSL::Crypto)
idem_test(base
  SOURCES hardware_test.cpp sha256_test.cpp thread_pool_test.cpp utf8_test.cpp
  LINKS idem_base)
