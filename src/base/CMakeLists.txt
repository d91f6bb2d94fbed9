# Globbed because this layer is a flat bag of small, independent tools.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
set(tests ${sources})
list(FILTER sources EXCLUDE REGEX "_test\\.cpp$")
list(FILTER tests INCLUDE REGEX "_test\\.cpp$")

find_package(OpenSSL REQUIRED)
idem_layer(base SOURCES ${sources} USES fmt::fmt Threads::Threads LINKS OpenSSL::Crypto)
if(tests)
  idem_test(base SOURCES ${tests} LINKS idem_base)
endif()
