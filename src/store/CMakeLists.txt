find_package(CURL REQUIRED)
find_package(OpenSSL REQUIRED)

idem_layer(store
  SOURCES blobs.cpp create.cpp create_plan.cpp digest.cpp downloader.cpp file.cpp hub.cpp
          hub_selection.cpp layers.cpp manifest.cpp manifest_files.cpp model_name.cpp
          modelfile.cpp pull.cpp store.cpp text.cpp
  USES idem_base idem_formats nlohmann_json::nlohmann_json
  LINKS idem_models CURL::libcurl OpenSSL::Crypto)
set_source_files_properties(downloader.cpp PROPERTIES
                            COMPILE_DEFINITIONS IDEM_VERSION="${PROJECT_VERSION}")

if(IDEM_TESTS)
  pkg_check_modules(httplib REQUIRED IMPORTED_TARGET cpp-httplib)
endif()
idem_test(store SOURCES pull_test.cpp store_test.cpp
          LINKS idem_store idem_synthetic PkgConfig::httplib)
