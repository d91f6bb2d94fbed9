idem_layer(formats
           SOURCES checkpoint.cpp checkpoint_files.cpp gguf.cpp packed.cpp packed_rows.cpp
                   quantise.cpp quantise_rows.cpp random_tensor.cpp safetensors.cpp settings.cpp
                   settings_json.cpp source_file.cpp tensor.cpp writers.cpp
           USES idem_base
           LINKS nlohmann_json::nlohmann_json)

# For tests and benchmarks. The product does not link it.
add_library(idem_synthetic STATIC EXCLUDE_FROM_ALL synthetic.cpp)
target_link_libraries(idem_synthetic PUBLIC idem_formats)

if(IDEM_TESTS)
  idem_test(formats SOURCES checkpoint_test.cpp gguf_test.cpp packed_test.cpp quantise_test.cpp
                            safetensors_test.cpp
            LINKS idem_synthetic)
  target_compile_definitions(formats_test PRIVATE
                             IDEM_RECORDED="${PROJECT_SOURCE_DIR}/tests/accuracy/recorded")
endif()
